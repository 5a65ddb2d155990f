"""What `import orvanta` gives a script in whose environment Orvanta is not installed."""

from typing import NoReturn


class BusinessError(Exception):
    """An outcome that the model expects, for an error boundary to catch by its code."""

    def __init__(self, code: str, message: str = "") -> None:
        super().__init__(code, message)
        self.code = self.orvanta_error_code = code
        self.message = message

    def __str__(self) -> str:
        return str(self.message or self.code)


def throw_business_error(code: str, message: str = "") -> NoReturn:
    raise BusinessError(code, message)
