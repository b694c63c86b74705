"""Builds the TFLite metadata from which MediaPipe finds the inputs, the vocabulary and the labels.

No package that writes this metadata works with a current TensorFlow. The numbers in this file are field slots of
`metadata_schema.fbs`.
"""

import flatbuffers

from albert_tf.text.tokenizer import Tokenizer

LABELS = "labels.txt"
_AXIS_LABELS = 2


def task_metadata(inputs: list[str], outputs: list[str], tokenizer: Tokenizer, labelled: bool) -> bytes:
    """Returns the metadata. `inputs` and `outputs` are names, in the order of the file's tensors."""
    builder = flatbuffers.Builder(1024)

    def table(offsets: dict[int, int], enums: dict[int, int] | None = None) -> int:
        builder.StartObject(12)
        for slot, offset in offsets.items():
            builder.PrependUOffsetTRelativeSlot(slot, offset, 0)
        for slot, value in (enums or {}).items():
            builder.PrependUint8Slot(slot, value, 0)
        return builder.EndObject()

    def vector(items: list[int]) -> int:
        builder.StartVector(4, len(items), 4)
        for item in reversed(items):
            builder.PrependUOffsetTRelative(item)
        return builder.EndVector()

    def one_file(name: str, kind: int = 0) -> int:
        return vector([table({0: builder.CreateString(name)}, {2: kind})])

    def tensor(name: str, has_labels: bool = False) -> int:
        files = {6: one_file(LABELS, _AXIS_LABELS)} if has_labels else {}
        return table({0: builder.CreateString(name), **files})

    tokenizing = table({1: table({0: one_file(next(iter(tokenizer.packed_files())))})}, {0: tokenizer.metadata_options})
    subgraph = table(
        {
            2: vector([tensor(name) for name in inputs]),
            3: vector([tensor(name, labelled) for name in outputs]),
            5: vector([tokenizing]),
        }
    )
    builder.Finish(table({0: builder.CreateString("ALBERT"), 3: vector([subgraph])}), b"M001")
    return bytes(builder.Output())
