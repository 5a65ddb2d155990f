WAREHOUSES = {"DE": "Leipzig", "FR": "Lyon"}


def main(country):
    return {"warehouse": WAREHOUSES.get(country, "Leipzig")}
