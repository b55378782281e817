package org.lcttf.android

import android.graphics.Bitmap
import android.graphics.Color
import android.media.ExifInterface
import android.net.Uri
import java.io.File
import java.io.IOException
import kotlin.test.Test
import kotlin.test.assertContentEquals
import kotlin.test.assertEquals
import kotlin.test.assertFailsWith
import kotlin.test.assertTrue
import org.junit.Rule
import org.junit.rules.TemporaryFolder
import org.junit.runner.RunWith
import org.lcttf.Picture
import org.lcttf.Preparation
import org.lcttf.fitted
import org.robolectric.RobolectricTestRunner
import org.robolectric.RuntimeEnvironment
import org.robolectric.annotation.GraphicsMode

@RunWith(RobolectricTestRunner::class)
@GraphicsMode(GraphicsMode.Mode.NATIVE) // Android's own decoders.
class BitmapsTest {
    @get:Rule val folder = TemporaryFolder()

    private fun saved(bitmap: Bitmap, format: Bitmap.CompressFormat) =
        folder.newFile().apply { outputStream().use { bitmap.compress(format, 100, it) } }

    private fun read(file: File) = readPicture(RuntimeEnvironment.getApplication().contentResolver, Uri.fromFile(file))

    @Test fun `a PNG keeps its pixels, and what is transparent lies on white`() {
        val argb = intArrayOf(Color.RED, Color.TRANSPARENT, Color.rgb(1, 2, 3), Color.BLUE, Color.GRAY, Color.GREEN)
        val bitmap = Bitmap.createBitmap(argb, 3, 2, Bitmap.Config.ARGB_8888)
        val pixels = read(saved(bitmap, Bitmap.CompressFormat.PNG)).fitted(3, 2)
        assertContentEquals(Picture(3, 2, argb).fitted(3, 2), pixels)
        assertContentEquals(byteArrayOf(-1, 0, 0, -1, -1, -1, 1, 2, 3), pixels.copyOf(9))
    }

    @Test fun `a 16-bit PNG is read at the model's depth`() {
        val png = "89504e470d0a1a0a0000000d49484452000000010000000110000000006aee471600" +
            "00000b49444154789c63607e010000f100ec2ceb372e0000000049454e44ae426082" // One pixel of 1,000.
        val file = folder.newFile().apply { writeBytes(png.chunked(2) { "$it".toInt(16).toByte() }.toByteArray()) }
        for ((depths, level) in mapOf(listOf(8, 12, 16) to 62, listOf(10) to 250, listOf(16) to 3)) {
            val pixel = read(file).fitted(1, 1, Preparation(bitDepths = depths))
            assertEquals(level.toDouble(), pixel[0].toUByte().toDouble(), 1.0)
        }
    }

    @Test fun `a JPEG is turned upright by its EXIF orientation`() {
        val redOnTheLeft = IntArray(64 * 32) { if (it % 64 < 32) Color.RED else Color.BLUE }
        val file = saved(Bitmap.createBitmap(redOnTheLeft, 64, 32, Bitmap.Config.ARGB_8888), Bitmap.CompressFormat.JPEG)
        ExifInterface(file.path).apply { setAttribute(ExifInterface.TAG_ORIENTATION, "6") }.saveAttributes()
        val picture = read(file)
        assertEquals(32 to 64, picture.width to picture.height)
        assertTrue(picture.shade(30, 0, 0) > 240 && picture.shade(0, 63, 2) > 240)
    }

    @Test fun `a picture of over 13 megapixels is halved`() {
        val picture = read(saved(Bitmap.createBitmap(4400, 3000, Bitmap.Config.RGB_565), Bitmap.CompressFormat.JPEG))
        assertEquals(2200 to 1500, picture.width to picture.height)
    }

    @Test fun `a file that is no image is named`() {
        val file = folder.newFile("notes.jpg").apply { writeText("Not an image.") }
        assertTrue("notes.jpg" in assertFailsWith<IOException> { read(file) }.message!!)
    }
}
