"""Checks examples/bert.rules on the real bert-base-uncased, which it downloads (440 MB).

TensorFlow saves the weights under their original names, with Adam's slots. One `tfckpt convert`
must then give a model that `transformers` loads whole, and that has the same outputs.

    python tests/slow/check_bert.py build/tfckpt
"""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from transformers import BertForPreTraining

MODEL = "google-bert/bert-base-uncased"
RULES = Path(__file__).resolve().parents[2] / "examples" / "bert.rules"
TOKENS = [[101, 1996, 3007, 1997, 2605, 2003, 103, 1012, 102]]  # the capital of france is [MASK].
PARIS = 3000

HEADS = {
    "cls.predictions.bias": "cls/predictions/output_bias",
    "cls.seq_relationship.weight": "cls/seq_relationship/output_weights",
    "cls.seq_relationship.bias": "cls/seq_relationship/output_bias",
}

# In a process of its own, since TensorFlow and PyTorch do not share one well.
SAVE = """
import sys
import numpy as np
import tensorflow.compat.v1 as tf

with tf.Graph().as_default(), tf.Session() as session:
    arrays = np.load(sys.argv[1])
    tf.train.create_global_step()
    weights = [tf.Variable(tf.zeros(arrays[name].shape), name=name) for name in arrays]
    for name, weight in zip(arrays, weights):
        for slot in ("adam_m", "adam_v"):
            tf.Variable(tf.ones(weight.shape), name=f"{name}/{slot}", trainable=False)
    session.run(tf.global_variables_initializer())
    for name, weight in zip(arrays, weights):
        weight.load(arrays[name], session)
    tf.train.Saver().save(session, sys.argv[2], write_meta_graph=False)
"""


def original(name: str, value: np.ndarray) -> tuple[str, np.ndarray]:
    """A parameter as google-research/bert stores it."""
    if name in HEADS:
        return HEADS[name], value
    scope, kind = re.sub(r"layer\.(\d+)", r"layer_\1", name).replace(".", "/").rsplit("/", 1)
    if scope.endswith("_embeddings"):
        return scope, value
    if scope.endswith("LayerNorm"):
        return f"{scope}/{'gamma' if kind == 'weight' else 'beta'}", value
    return (f"{scope}/kernel", value.T) if kind == "weight" else (f"{scope}/bias", value)


def outputs(model: BertForPreTraining) -> tuple[torch.Tensor, torch.Tensor]:
    with torch.no_grad():
        result = model.eval()(torch.tensor(TOKENS))
    return result.prediction_logits, result.seq_relationship_logits


def main(command: str, folder: Path) -> None:
    reference = BertForPreTraining.from_pretrained(MODEL)
    arrays = dict(original(name, p.detach().numpy()) for name, p in reference.named_parameters())
    np.savez(folder / "arrays.npz", **arrays)
    checkpoint = folder / "bert_model.ckpt"
    subprocess.run([sys.executable, "-c", SAVE, folder / "arrays.npz", checkpoint], check=True)

    target = folder / "converted" / "model.safetensors"
    subprocess.run([command, "convert", checkpoint, "-o", target, f"@{RULES}"], check=True)
    reference.config.save_pretrained(target.parent)
    converted, report = BertForPreTraining.from_pretrained(target.parent, output_loading_info=True)

    assert not any(report.values()), report
    for ours, theirs in zip(outputs(converted), outputs(reference), strict=True):
        assert torch.equal(ours, theirs), (ours - theirs).abs().max()
    assert outputs(converted)[0][0, TOKENS[0].index(103)].argmax() == PARIS
    print(f"{len(arrays)} weights: none missing, none unexpected, and the same outputs")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch))
