package org.lcttf

import java.io.ByteArrayInputStream
import java.util.zip.ZipInputStream

private val ZIP_ENTRY = byteArrayOf(0x50, 0x4B, 3, 4)

/** The class names, from the zip at the end of an exported model. */
fun readLabels(model: ByteArray): List<String> {
    for (start in model.size - ZIP_ENTRY.size downTo 0) {
        if (ZIP_ENTRY.indices.any { model[start + it] != ZIP_ENTRY[it] }) continue
        val archive = ZipInputStream(ByteArrayInputStream(model, start, model.size - start))
        if (archive.nextEntry?.name == "labels.txt") {
            return archive.reader(Charsets.UTF_8).readText().split("\n").dropLast(1)
        }
    }
    throw IllegalArgumentException("This file was not exported by lct-tf: it has no labels.")
}
