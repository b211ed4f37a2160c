"""What must not be stored. A real one would also know your customers' names and addresses."""

import re


def redact(text):
    text = re.sub(r"[\w.+-]+@[\w-]+(?:\.[\w-]+)+", "[email]", text)
    return re.sub(r"\d{6,}", "[number]", text)
