from decimal import Decimal

VAT = {"DE": "0.19", "FR": "0.20", "NL": "0.21"}
FREE_SHIPPING_FROM = 100


def main(amount=120, country="DE"):
    net = Decimal(str(amount))
    shipping = Decimal(0 if net >= FREE_SHIPPING_FROM else "4.90")
    tax = round((net + shipping) * Decimal(VAT[country]), 2)
    return {"country": country, "tax": float(tax), "total": float(net + shipping + tax)}
