"""Protobuf as its producers write it: compiled by `protoc`, and framed by Confluent's own serializer."""

import base64
import tempfile
from importlib.resources import files
from pathlib import Path

from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory
from grpc_tools import protoc


def write_files(folder, texts):
    for name, text in texts.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


class Protos:
    """`texts` has each file under the name by which it is imported. Events are given in Protobuf's JSON form."""

    def __init__(self, texts):
        self.texts, self.pool = texts, descriptor_pool.DescriptorPool()
        with tempfile.TemporaryDirectory() as folder:
            write_files(Path(folder), texts)
            out = Path(folder) / "descriptors"
            includes = [f"-I{folder}", f"-I{files('grpc_tools') / '_proto'}"]
            assert protoc.main(["protoc", *includes, "--include_imports", f"-o{out}", *texts]) == 0
            for file in descriptor_pb2.FileDescriptorSet.FromString(out.read_bytes()).file:
                self.pool.Add(file)

    def type_of(self, name):
        return message_factory.GetMessageClass(self.pool.FindMessageTypeByName(name))

    def message(self, name, event):
        return json_format.ParseDict(event, self.type_of(name)(), descriptor_pool=self.pool)

    def encoder(self, name):
        """A function from an event to its bare message."""
        return lambda event: self.message(name, event).SerializeToString()

    def serializer(self, name, registry, topic, field=MessageField.VALUE):
        """A function from an event to its bytes in the wire format. Its first call registers the schemas."""
        serialize = ProtobufSerializer(self.type_of(name), SchemaRegistryClient({"url": registry.url}))
        return lambda event: serialize(self.message(name, event), SerializationContext(topic.name, field))

    def key_serializer(self, name, registry, topic):
        return self.serializer(name, registry, topic, MessageField.KEY)

    def texts_by_descriptor(self):
        """For `Registry.texts`."""
        return {
            base64.b64encode(self.pool.FindFileByName(name).serialized_pb).decode(): text
            for name, text in self.texts.items()
        }
