"""Changing a stored document on purpose, as if it had been written so."""

import json


def forge(path, document):
    """It is written in the first format, which has no checksum."""
    fields = {name: value for name, value in document.items() if name != "checksum"}
    path.write_text(json.dumps(fields | {"format": 1}))
