package org.lcttf

/** ARGB pixels as they are stored, row after row, with the EXIF orientation that goes with them. */
class Picture(
    private val storedWidth: Int,
    private val storedHeight: Int,
    private val argb: IntArray,
    orientation: Int = 1
) {
    init {
        require(storedWidth > 0 && storedHeight > 0 && argb.size == storedWidth * storedHeight) {
            "${argb.size} pixels do not make a picture of ${storedWidth}x$storedHeight."
        }
    }

    /** Reads a 16-bit file again for a model, where that gives other pixels than these. */
    internal var atBitDepths: (List<Int>) -> Picture? = { null }

    private val isTransposed = orientation in 5..8
    private val runsLeftwards = orientation in listOf(2, 3, 7, 8)
    private val runsUpwards = orientation in listOf(3, 4, 6, 7)

    /** Of the upright picture. */
    val width = if (isTransposed) storedHeight else storedWidth
    val height = if (isTransposed) storedWidth else storedHeight

    /** What lies behind transparent pixels: white, unless the whole picture would vanish on it. */
    private val ground = if (vanishesOnWhite()) 0 else 255

    /** One channel of the upright picture, on its ground. Red is 0. */
    internal fun shade(x: Int, y: Int, channel: Int): Int {
        val column = if (isTransposed) y else x
        val row = if (isTransposed) x else y
        val pixel = argb[
            (if (runsUpwards) storedHeight - 1 - row else row) * storedWidth +
                (if (runsLeftwards) storedWidth - 1 - column else column)
        ]
        return over(ground, pixel, channel)
    }

    private fun vanishesOnWhite() = argb.all { pixel -> (0..2).all { over(255, pixel, it) >= 250 } } &&
        argb.any { it ushr 24 == 0 } && argb.any { it ushr 24 != 0 }

    private fun over(ground: Int, pixel: Int, channel: Int): Int {
        val alpha = pixel ushr 24
        val value = (pixel shr (16 - 8 * channel)) and 0xFF
        return (value * alpha + ground * (255 - alpha) + 127) / 255
    }
}
