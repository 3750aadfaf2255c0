"""Resource quantities, read as an API server reads them. The Python client's parser accepts what a server refuses."""

import re
from decimal import MAX_EMAX, MIN_EMIN, ROUND_UP, Context, Decimal

_QUANTITY = re.compile(r"([+-]?)([0-9]*)(?:\.([0-9]*))?(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?)0*([0-9]{1,19}))?")
_DECIMAL_EXPONENTS = {"n": -9, "u": -6, "m": -3, "k": 3, "M": 6, "G": 9, "T": 12, "P": 15, "E": 18}
_LARGEST_BINARY = (2**63 - 1) * 1000
# `1e999999999` is valid, and would take minutes to write out.
_LARGEST = 10**60
_ROUNDING_UP = Context(prec=80, rounding=ROUND_UP, Emax=MAX_EMAX, Emin=MIN_EMIN)


def millis(quantity: str | float) -> int:
    """In thousandths, rounded away from zero as in a container's resources. Raises `ValueError`."""
    if (text := str(quantity).strip()) and (match := _QUANTITY.fullmatch(text)):
        sign, whole, fraction, binary, decimal, exponent_sign, exponent_digits = match.groups("")
        written = int(exponent_sign + (exponent_digits or "0"))
        # The server reads 64 bits of an exponent and keeps 32.
        exponent = _DECIMAL_EXPONENTS.get(decimal) or (written + 2**31) % 2**32 - 2**31
        # It takes a bare suffix as zero, except where that would need more than 64 bits.
        if -(2**63) <= written < 2**63 and (whole or fraction or (binary not in ("P", "E") and exponent >= -9)):
            factor = 1024 ** ("KMGTPE".index(binary) + 1) if binary else 1
            amount = _ROUNDING_UP.multiply(Decimal(f"0{whole}.{fraction}e{exponent + 3}"), factor)
            capped = min(amount, Decimal(_LARGEST_BINARY if binary else _LARGEST))
            return int(capped.to_integral_value(ROUND_UP)) * (-1 if sign == "-" else 1)
    raise ValueError(f"{text[:40]!r} is not a quantity such as 500m, 2 or 1Gi")
