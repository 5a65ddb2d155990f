import orvanta


def main(quantity, cents=250):
    if quantity > 100:
        orvanta.throw_business_error("OUT_OF_STOCK", "only 100 are left")
    return quantity * cents
