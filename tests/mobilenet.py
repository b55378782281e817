"""A tiny MobileNet with random weights, as TensorFlow's own converter writes it."""

import numpy as np

SIDE, CLASSES = 16, 7


def mobilenet_file(in_int8=False, activation="relu6"):
    import tensorflow as tf

    random = np.random.RandomState(0)

    def conv(maps, width=None, size=1, stride=1, is_linear=False):
        depth = maps.shape[-1]
        spread = np.sqrt(2 / (size * size * (depth if width else 1)))
        kernel = random.normal(0, spread, (size, size, depth, width or 1)).astype(np.float32)
        convolve = tf.nn.conv2d if width else tf.nn.depthwise_conv2d
        maps = convolve(maps, kernel, [1, stride, stride, 1], "SAME")
        maps = tf.nn.bias_add(maps, random.normal(0.2, 0.2, width or depth).astype(np.float32))
        return maps if is_linear else getattr(tf.nn, activation)(maps)

    def classify(images):
        maps = conv(conv(conv(images, 8, 3), size=3, stride=2), 16)
        maps += conv(conv(conv(maps, 24), size=3), 16, is_linear=True)
        maps = conv(conv(conv(maps, 24), size=3, stride=2), 32)
        return conv(tf.nn.avg_pool2d(maps, SIDE // 4, 1, "VALID"), CLASSES, is_linear=True)

    traced = tf.function(classify, autograph=False).get_concrete_function(
        tf.TensorSpec([1, SIDE, SIDE, 3])
    )
    converter = tf.lite.TFLiteConverter.from_concrete_functions([traced])
    if in_int8:
        samples = random.uniform(-1, 1, (20, 1, 1, SIDE, SIDE, 3)).astype(np.float32)
        converter.optimizations = [tf.lite.Optimize.DEFAULT]
        converter.representative_dataset = lambda: map(list, samples)
    return converter.convert()
