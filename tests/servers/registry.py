"""A mock of the Confluent schema registry, written from its API reference, and the wire format that goes with it."""

import io
import json
import struct
import threading
from contextlib import suppress
from http.server import ThreadingHTTPServer
from urllib.parse import unquote

import fastavro
from mocks import JsonHandler


class Handler(JsonHandler):
    def answer(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        status, answer = self.server.registry.answer(self.command, self.path, body)
        self.reply(status, answer, "application/vnd.schemaregistry.v1+json")

    do_GET = do_POST = answer


class Registry:
    """It keeps its schemas and its port while it is stopped. An Avro schema is a dictionary, and Protobuf is text."""

    def __init__(self):
        self.schemas, self.references, self.subjects = {}, {}, {}
        # A real registry answers with `.proto` text, also for a descriptor in Base64. This one must be told the text.
        self.texts = {}
        self.lock = threading.Lock()
        self.port, self.server = 0, None

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()

    def start(self):
        self.server = ThreadingHTTPServer(("127.0.0.1", self.port), Handler)
        self.server.registry, self.port = self, self.server.server_port
        threading.Thread(target=self.server.serve_forever, args=(0.05,), daemon=True).start()

    def stop(self):
        if self.server:
            self.server.shutdown()
            self.server.server_close()
            self.server = None

    @property
    def url(self):
        return f"http://127.0.0.1:{self.port}"

    def settings(self):
        return f'[schema_registry]\nurl = "{self.url}"\n'

    def register(self, subject, schema, references=()):
        """Returns the schema's id, from 1 up. A reference is a type's or a file's name, its subject and version."""
        references = [dict(zip(["name", "subject", "version"], one, strict=True)) for one in references]
        if not isinstance(schema, str):
            fastavro.parse_schema(schema, self.named_types(references))
        with self.lock:
            same = (n for n, other in self.schemas.items() if (other, self.references[n]) == (schema, references))
            number = next(same, len(self.schemas) + 1)
            self.schemas[number], self.references[number] = schema, references
            if number not in self.subjects.setdefault(subject, []):
                self.subjects[subject].append(number)
            return number

    def named_types(self, references):
        types = {}
        for reference in references:
            number = self.subjects[reference["subject"]][reference["version"] - 1]
            inner = self.named_types(self.references[number])
            fastavro.parse_schema(self.schemas[number], inner)
            types |= inner
        return types

    def describe(self, number):
        references = {"references": self.references[number]} if self.references[number] else {}
        if isinstance(schema := self.schemas[number], str):
            return {"schemaType": "PROTOBUF", "schema": self.texts.get(schema, schema), **references}
        return {"schema": json.dumps(schema), **references}

    def describe_version(self, subject, version):
        number = self.subjects[subject][version - 1]
        return {"subject": subject, "id": number, "version": version, **self.describe(number)}

    def answer(self, method, path, body):
        match method, [unquote(part) for part in path.partition("?")[0].strip("/").split("/")]:
            case "GET", ["schemas", "ids", number]:
                if int(number) not in self.schemas:
                    return 404, {"error_code": 40403, "message": f"Schema {number} not found"}
                return 200, self.describe(int(number))
            case "GET", ["subjects", subject, "versions", asked]:
                if not (versions := self.subjects.get(subject)):
                    return 404, {"error_code": 40401, "message": f"Subject '{subject}' not found."}
                version = len(versions) if asked == "latest" else int(asked)
                if not 1 <= version <= len(versions):
                    return 404, {"error_code": 40402, "message": f"Version {version} not found."}
                return 200, self.describe_version(subject, version)
            case "POST", ["subjects", subject]:
                if subject not in self.subjects:
                    return 404, {"error_code": 40401, "message": f"Subject '{subject}' not found."}
                schema, _ = posted(body)
                for version, number in enumerate(self.subjects[subject], 1):
                    if self.schemas[number] == schema:
                        return 200, self.describe_version(subject, version)
                return 404, {"error_code": 40403, "message": "Schema not found"}
            case "POST", ["subjects", subject, "versions"]:
                try:
                    return 200, {"id": self.register(subject, *posted(body))}
                except (KeyError, ValueError, fastavro.schema.SchemaParseException) as error:
                    return 422, {"error_code": 42201, "message": f"Invalid schema: {error}"}
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}

    def encoder(self, topic, schema, references=()):
        """Registers the schema, as a producer's serializer does."""
        number = self.register(f"{topic}-value", schema, references)
        return encoder(number, schema, self.named_types(self.references[number]))

    def decode(self, value):
        magic, number = struct.unpack(">bI", value[:5])
        datum = io.BytesIO(value[5:])
        record = fastavro.schemaless_reader(datum, self.schemas[number])
        assert (magic, datum.read()) == (0, b"")
        return record


def posted(body):
    """A request's schema and its references."""
    request = json.loads(body)
    schema = request["schema"] if request.get("schemaType") == "PROTOBUF" else json.loads(request["schema"])
    return schema, [(one["name"], one["subject"], one["version"]) for one in request.get("references") or []]


def encoder(number, schema, named_types=None):
    """A function from a record to its bytes under this schema id."""
    parsed = fastavro.parse_schema(schema, named_types)

    def encode(record):
        datum = io.BytesIO()
        fastavro.schemaless_writer(datum, parsed, record)
        return struct.pack(">bI", 0, number) + datum.getvalue()

    return encode


def record_schema(**fields):
    """Each field is given by its type, or by a pair of its type and its default."""
    described = [
        {"name": name, **({"type": kind[0], "default": kind[1]} if isinstance(kind, tuple) else {"type": kind})}
        for name, kind in fields.items()
    ]
    return {"type": "record", "name": "Event", "fields": described}


def timestamp(unit):
    return {"type": "long", "logicalType": f"timestamp-{unit}"}


if __name__ == "__main__":
    # For examples/clicks, which has no real registry either.
    with Registry() as stand_in, suppress(KeyboardInterrupt):
        print(stand_in.url, flush=True)
        threading.Event().wait()
