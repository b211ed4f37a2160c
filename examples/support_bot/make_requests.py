"""Prints requests for `serve.py`: each ticket that is no test case ten times, and then the right desks."""

import csv
import json
from pathlib import Path

with Path("tickets.csv").open(encoding="utf-8", newline="") as file:
    tickets = [row for row in csv.DictReader(file) if row["split"] != "test"] * 10

for number, row in enumerate(tickets):
    print(json.dumps({"id": number, "ticket": row["input"]}))
for number, row in enumerate(tickets):
    print(json.dumps({"id": number, "desk": row["expected"]}))
