package org.lcttf

import java.io.ByteArrayOutputStream
import java.io.DataInputStream
import java.io.InputStream
import java.nio.ByteBuffer
import java.util.zip.InflaterInputStream
import kotlin.math.abs

private const val HEADER_BYTES = 33
private const val SIGNATURE = 0x89504E47.toInt()
private const val IDAT = 0x49444154
private const val IEND = 0x49454E44

/** Each pass of an interlaced file has its first column and row, and its steps across and down. */
private val ADAM7 = listOf("0088", "4088", "0448", "2044", "0224", "1022", "0112").map { it.map(Char::digitToInt) }

/** A 16-bit PNG file. Android would show one that uses fewer of its bits as nearly black. */
internal class DeepPng private constructor(header: ByteBuffer, private val packed: ByteArray) {
    private val width = header.getInt(16)
    private val height = header.getInt(20)
    private val channels = listOf(1, 0, 3, 0, 2, 0, 4)[header.get(25).toInt()]
    private val colours = if (channels < 3) 1 else 3
    private val passes = if (header.get(28) > 0) ADAM7 else listOf(listOf(0, 0, 1, 1))

    /** Reads it at the first of [bitDepths] that holds its brightest value. For 16 bits it returns null. */
    fun picture(bitDepths: List<Int>, orientation: Int): Picture? {
        var brightest = 0
        forEachPixel { _, samples -> for (n in 0 until colours) brightest = maxOf(brightest, samples[n]) }
        val bits = bitDepths.find { brightest < 1 shl it } ?: bitDepths.last()
        if (bits == 16) return null
        val argb = IntArray(width * height)
        forEachPixel { at, samples ->
            argb[at] = if (channels > colours) samples[colours] shr 8 else 255
            for (n in 0..2) argb[at] = (argb[at] shl 8) or minOf(samples[n % colours] shr (bits - 8), 255)
        }
        return Picture(width, height, argb, orientation)
    }

    private fun forEachPixel(take: (Int, IntArray) -> Unit) = InflaterInputStream(packed.inputStream()).use { stream ->
        val samples = IntArray(channels)
        for ((left, top, across, down) in passes.filter { it[0] < width }) {
            val columns = left until width step across
            var row = ByteArray(columns.count() * 2 * channels)
            for (y in top until height step down) {
                row = nextRow(DataInputStream(stream), row)
                val values = ByteBuffer.wrap(row)
                for (x in columns) {
                    for (n in samples.indices) samples[n] = values.char.code
                    take(y * width + x, samples)
                }
            }
        }
    }

    /** Reads a row, and undoes its filter. */
    private fun nextRow(stream: DataInputStream, above: ByteArray): ByteArray {
        fun ByteArray.level(at: Int) = if (at < 0) 0 else this[at].toInt() and 0xFF
        val filter = stream.readUnsignedByte()
        val row = ByteArray(above.size).also(stream::readFully)
        for (n in row.indices) {
            val left = row.level(n - 2 * channels)
            val up = above.level(n)
            val corner = above.level(n - 2 * channels)
            val predicted = when (filter) {
                0 -> 0
                1 -> left
                2 -> up
                3 -> (left + up) / 2
                else -> intArrayOf(left, up, corner).minBy { abs(left + up - corner - it) }
            }
            row[n] = (row[n] + predicted).toByte()
        }
        return row
    }

    companion object {
        /** Returns null for any other kind of file. */
        fun read(stream: InputStream): DeepPng? {
            val header = ByteBuffer.allocate(HEADER_BYTES)
            val file = DataInputStream(stream.buffered())
            file.read(header.array())
            if (header.getInt(0) != SIGNATURE || header.get(24).toInt() != 16) return null
            val packed = ByteArrayOutputStream()
            do {
                val data = ByteArray(file.readInt())
                val kind = file.readInt()
                file.readFully(data)
                file.readInt() // The checksum.
                if (kind == IDAT) packed.write(data)
            } while (kind != IEND)
            return DeepPng(header, packed.toByteArray())
        }
    }
}
