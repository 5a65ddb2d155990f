"""Stands in for a payment provider, which would get the key so as never to charge twice."""

import orvanta

CARD_LIMIT = 500


def main(total, key):
    print(f"charging {total:.2f} under the key {key}")
    if total > CARD_LIMIT:
        orvanta.throw_business_error("card_declined", f"{total:.2f} is over the card's limit")
    return {"payment": "card"}
