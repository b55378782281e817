package org.lcttf.android

import android.content.ContentResolver
import android.graphics.Bitmap
import android.graphics.BitmapFactory
import android.media.ExifInterface
import android.net.Uri
import java.io.IOException
import org.lcttf.Classifier
import org.lcttf.DeepPng
import org.lcttf.Picture

private const val MOST_PIXELS = 13_000_000L // More would not fit an app's heap.

/** [orientation] is the EXIF value. A hardware bitmap must be copied to ARGB_8888 first. */
fun Bitmap.toPicture(orientation: Int = 1): Picture {
    val argb = IntArray(width * height)
    getPixels(argb, 0, width, 0, 0, width, height)
    return Picture(width, height, argb, orientation)
}

fun Classifier.classify(bitmap: Bitmap, orientation: Int = 1) = classify(bitmap.toPicture(orientation))

/** A picture of over 13 megapixels is halved while it is decoded. */
fun readPicture(resolver: ContentResolver, uri: Uri): Picture {
    val orientation = resolver.openInputStream(uri)?.use {
        ExifInterface(it).getAttributeInt(ExifInterface.TAG_ORIENTATION, 1)
    }
    val options = BitmapFactory.Options().apply { inJustDecodeBounds = true }
    resolver.openInputStream(uri)?.use { BitmapFactory.decodeStream(it, null, options) }
    var step = 1
    while (options.outWidth.toLong() * options.outHeight > MOST_PIXELS * step * step) step *= 2
    options.inSampleSize = step
    options.inJustDecodeBounds = false
    val bitmap = resolver.openInputStream(uri)?.use { BitmapFactory.decodeStream(it, null, options) }
        ?: throw IOException("Cannot read $uri: it is damaged, or not an image.")
    val picture = bitmap.toPicture(orientation ?: 1).also { bitmap.recycle() }
    val deep = resolver.openInputStream(uri)?.use(DeepPng::read)
    return picture.apply { atBitDepths = { deep?.picture(it, orientation ?: 1) } }
}
