"""Trains a tiny model with TensorFlow, and saves three checkpoints of it in the given folder.

This wrote examples/training, with TensorFlow 2.19.1.
"""

import os
import sys

import tensorflow as tf
import tf_keras


class Dense(tf.Module):
    def __init__(self, inputs, outputs):
        self.kernel = tf.Variable(tf.random.normal([inputs, outputs], stddev=0.3))
        self.bias = tf.Variable(tf.zeros([outputs]))

    def __call__(self, x):
        return x @ self.kernel + self.bias


class Classifier(tf.Module):
    def __init__(self):
        self.embedding = tf.Variable(tf.random.normal([100, 8]))
        self.dense = Dense(8, 4)

    def __call__(self, words):
        return self.dense(tf.gather(self.embedding, words))


tf.random.set_seed(0)
model = Classifier()
optimizer = tf_keras.optimizers.legacy.Adam(0.01)
words = tf.range(100)


def loss():
    return tf.nn.sparse_softmax_cross_entropy_with_logits(words % 4, model(words))


os.makedirs(sys.argv[1], exist_ok=True)
os.chdir(sys.argv[1])  # so that the state file records relative paths
manager = tf.train.CheckpointManager(
    tf.train.Checkpoint(model=model, optimizer=optimizer), ".", max_to_keep=3
)
for step in range(1, 31):
    optimizer.minimize(loss, model.trainable_variables)
    if step % 10 == 0:
        manager.save(step)
