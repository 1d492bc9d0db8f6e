"""Writes the data sets in `fixtures` with NumPy, h5py, lmdb, protobuf and OpenCV.

Value k of sample i is (7i + 3k) mod 101, in row-major order, and its label is i mod 5. The tests know only that rule.
"""

import shutil
from pathlib import Path
from typing import Any

import cv2
import h5py
import lmdb
import numpy as np
from google.protobuf import descriptor_pb2, message_factory

FOLDER = Path(__file__).parent / "fixtures"
COUNT = 23
SHAPE = (3, 4, 5)


def data(count: int = COUNT, shape: tuple[int, ...] = SHAPE, dtype: str = "u1") -> np.ndarray:
    values = (7 * np.arange(count)[:, None] + 3 * np.arange(np.prod(shape))) % 101
    return values.reshape(count, *shape).astype(dtype)


def labels(count: int = COUNT, dtype: str = "i8") -> np.ndarray:
    return (np.arange(count) % 5).astype(dtype)


def write_numpy() -> None:
    np.savez(FOLDER / "stored.npz", label=labels(), data=data())
    np.savez_compressed(FOLDER / "deflated.npz", data(dtype="f4"), labels(dtype="u1"))
    np.savez_compressed(FOLDER / "fortran.npz", x=np.asfortranarray(data(dtype=">f8")), y=labels(dtype=">i2"))
    codes = ["i1", "u2", ">u2", "i2", "u4", ">i4", "u8", "i8", "f2", ">f2", ">f4", "f8"]
    np.savez_compressed(FOLDER / "types.npz", **{code.replace(">", "big "): data(dtype=code) for code in codes})
    keras = {"x_test": data(6), "x_train": data(), "y_train": labels(), "y_test": labels(6)}
    np.savez_compressed(FOLDER / "keras.npz", **keras)
    names = np.array(["ant", "bee", "cat", "dog", "émeu"])
    np.savez_compressed(FOLDER / "named.npz", kinds=names[labels()], images=data(), seed=3)
    np.savez_compressed(FOLDER / "classes.npz", classes=names, images=data(), labels=labels())
    np.savez_compressed(FOLDER / "uneven.npz", data=data(), label=labels(22))
    np.savez_compressed(FOLDER / "complex.npz", data=data(dtype="c8"), label=labels())


def write_hdf5() -> None:
    forms: dict[str, dict[str, Any]] = {
        "contiguous": {},
        "chunked": {"chunks": (5, 3, 4, 5)},
        "split": {"chunks": (10, 2, 3, 3), "compression": "gzip", "shuffle": True},
        "lzf": {"chunks": (7, 3, 4, 2), "compression": "lzf"},
        "checked": {"chunks": (8, 3, 4, 5), "compression": "gzip", "fletcher32": True},
    }
    for name, form in forms.items():
        with h5py.File(FOLDER / f"{name}.h5", "w") as file:
            file["label"] = labels(dtype="f4")
            file.create_dataset("data", data=data(dtype=">i2" if name == "split" else "f4"), **form)
    with h5py.File(FOLDER / "latest.h5", "w", libver=("v110", "v114"), userblock_size=512) as file:
        file.create_dataset("train/x", data=data(), chunks=(4, 3, 2, 5), maxshape=(None, *SHAPE), compression="gzip")
        file["train/y"], file["test/x"], file["test/y"] = labels(), data(6), labels(6)
        file["note"] = "not an array"
    # More chunks than one node of the index holds, of which the middle ones are never written.
    with h5py.File(FOLDER / "sparse.h5", "w") as file:
        values = file.create_dataset("data", (150, 2), "u1", chunks=(1, 2), fillvalue=200)
        values[:70], values[75:] = data(150, (2,))[:70], data(150, (2,))[75:]
    with h5py.File(FOLDER / "pairs.h5", "w") as file:
        file["similar"], file["right"], file["left"] = labels() % 2 == 1, data(shape=(3,)), data(shape=(2,))


def datum_type() -> Any:
    kind = descriptor_pb2.FieldDescriptorProto
    fields = [("channels", kind.TYPE_INT32), ("height", kind.TYPE_INT32), ("width", kind.TYPE_INT32)]
    fields += [("data", kind.TYPE_BYTES), ("label", kind.TYPE_INT32), ("float_data", kind.TYPE_FLOAT)]
    file = descriptor_pb2.FileDescriptorProto(name="datum.proto")
    message = file.message_type.add(name="Datum")
    for number, (name, code) in enumerate([*fields, ("encoded", kind.TYPE_BOOL)], 1):
        label = kind.LABEL_REPEATED if name == "float_data" else kind.LABEL_OPTIONAL
        message.field.add(name=name, number=number, type=code, label=label)
    return message_factory.GetMessages([file])["Datum"]


def write_database(name: str, values: list[bytes]) -> None:
    """In two transactions, and against the order of the keys."""
    shutil.rmtree(FOLDER / name, ignore_errors=True)
    with lmdb.open(str(FOLDER / name), lock=False) as database:
        for parity in (1, 0):
            with database.begin(write=True) as transaction:
                for index in range(parity, len(values), 2):
                    transaction.put(b"%08d" % index, values[index])


def write_lmdb() -> None:
    datum = datum_type()

    def raw(index: int, sample: np.ndarray) -> dict[str, Any]:
        return dict(zip(["channels", "height", "width", "label"], [*sample.shape, index % 5], strict=True))

    def encoded(index: int, sample: np.ndarray) -> Any:
        return datum(data=cv2.imencode(".png", sample.transpose(1, 2, 0))[1].tobytes(), label=index % 5, encoded=True)

    sets = {
        "raw": [datum(data=x.tobytes(), **raw(i, x)) for i, x in enumerate(data(100))],
        "large": [datum(data=x.tobytes(), **raw(i, x)) for i, x in enumerate(data(3, (3, 40, 50)))],
        "floats": [datum(float_data=x.ravel(), **raw(i, x)) for i, x in enumerate(data(8, dtype="f4"))],
        "encoded": [encoded(i, x) for i, x in enumerate(data(8))],
    }
    for name, messages in sets.items():
        write_database(f"{name}_lmdb", [message.SerializeToString() for message in messages])
    values = [message.SerializeToString() for message in sets["raw"][:5]]
    write_database("faulty_lmdb", [values[0], b"not a datum", values[2], values[3][:30], values[4]])


write_numpy()
write_hdf5()
write_lmdb()
