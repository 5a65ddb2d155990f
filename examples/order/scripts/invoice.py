def main(total):
    return {"payment": "invoice", "days_to_pay": 14 if total < 2000 else 30}
