"""The operations, by topic. `orvanta.Engine` has them all."""
