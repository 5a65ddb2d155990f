"""What the tests share: programs, private servers and waiting."""
