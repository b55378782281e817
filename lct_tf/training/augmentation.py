"""Random shifts and mirroring of a batch, as one gather."""

import tensorflow as tf


def augmented(images: tf.Tensor, shift: float, mirror: bool, seed: tf.Tensor) -> tf.Tensor:
    """Moves each image by up to `shift` of its side, repeating the edge pixels."""
    _, height, width, channels = images.shape
    reach = int(shift * min(height, width))
    if not reach and not mirror:
        return images
    count = tf.shape(images)[0]
    down, right, coin = tf.unstack(tf.random.stateless_uniform([3, count, 1], seed))

    def moved(length: int, draw: tf.Tensor) -> tf.Tensor:
        offsets = tf.cast(draw * (2 * reach + 1), tf.int32) - reach
        return tf.clip_by_value(tf.range(length) + offsets, 0, length - 1)

    rows = moved(height, down) + height * tf.range(count)[:, None]
    columns = moved(width, right)
    if mirror:
        columns = tf.where(coin < 0.5, width - 1 - columns, columns)
    positions = rows[:, :, None] * width + columns[:, None, :]
    moved_pixels = tf.gather(tf.reshape(images, [-1, channels]), positions)
    return tf.ensure_shape(moved_pixels, images.shape)
