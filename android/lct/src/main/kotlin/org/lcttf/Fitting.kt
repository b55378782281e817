package org.lcttf

import kotlin.math.abs
import kotlin.math.max
import kotlin.math.min

private const val FRACTION_BITS = 22

/**
 * The RGB bytes that training would have made of this picture: its centre, cropped to the shape
 * asked for, or all of it, as [preparation] says, resized with an antialiased bilinear filter.
 *
 * Android's own scaling gives other pixels, so this follows Pillow's arithmetic to the bit.
 */
fun Picture.fitted(newWidth: Int, newHeight: Int, preparation: Preparation = Preparation()): ByteArray =
    (atBitDepths(preparation.bitDepths) ?: this).resized(newWidth, newHeight, preparation.maxCrop)

private fun Picture.resized(newWidth: Int, newHeight: Int, maxCrop: Double): ByteArray {
    val shape = newWidth.toDouble() / newHeight
    val own = width.toDouble() / height
    val wanted = if (1 - min(own / shape, shape / own) > maxCrop) own else shape
    val columns = filters(width, if (own > wanted) wanted * height else width.toDouble(), newWidth)
    val rows = filters(height, if (own < wanted) width / wanted else height.toDouble(), newHeight)

    val line = 3 * newWidth
    val narrowed = IntArray(height * line)
    for (y in rows.first().start until rows.last().end) {
        for (at in 0 until line) narrowed[y * line + at] = columns[at / 3].mix { shade(it, y, at % 3) }
    }
    return ByteArray(newHeight * line) { at ->
        rows[at / line].mix { narrowed[it * line + at % line] }.toByte()
    }
}

/** The fixed-point weights of the old pixels that make one new one. */
private class Filter(val start: Int, val weights: IntArray) {
    val end = start + weights.size

    inline fun mix(shadeAt: (Int) -> Int): Int {
        var sum = 1 shl (FRACTION_BITS - 1)
        for (n in weights.indices) sum += weights[n] * shadeAt(start + n)
        return (sum shr FRACTION_BITS).coerceIn(0, 255)
    }
}

private fun filters(length: Int, kept: Double, newLength: Int): List<Filter> {
    val margin = (length - kept) * 0.5
    val from = margin.toFloat() // Pillow holds the crop in single precision.
    val step = ((margin + kept).toFloat() - from).toDouble() / newLength
    val reach = max(step, 1.0)
    return List(newLength) { place ->
        val centre = from + (place + 0.5) * step
        val start = max((centre - reach + 0.5).toInt(), 0)
        val end = min((centre + reach + 0.5).toInt(), length)
        val shares = DoubleArray(end - start) {
            max(1 - abs((start + it - centre + 0.5) * (1 / reach)), 0.0)
        }
        val total = shares.sum()
        Filter(start, IntArray(shares.size) { (0.5 + shares[it] / total * (1 shl FRACTION_BITS)).toInt() })
    }
}
