package org.lcttf

import java.io.ByteArrayInputStream
import java.util.zip.ZipInputStream
import org.json.JSONObject

private val ZIP_ENTRY = byteArrayOf(0x50, 0x4B, 3, 4)
private const val NAME_AT = 30 // In a zip entry's header.

/** Class names that bring their file's [preparation] along, so that no [Classifier] is made without it. */
class Labels(private val names: List<String>, val preparation: Preparation) : AbstractList<String>() {
    override val size get() = names.size

    override fun get(index: Int) = names[index]
}

/** The class names and the preparation, from the zip at the end of an exported model. */
fun readLabels(model: ByteArray): Labels {
    val names = zipped(model, "labels.txt")
    requireNotNull(names) { "This file was not exported by lct-tf: it has no labels." }
    val preparation = zipped(model, "input.json")?.let { Preparation(JSONObject(it)) } ?: Preparation()
    return Labels(names.split("\n").dropLast(1), preparation)
}

private fun zipped(model: ByteArray, name: String): String? {
    val header = ZIP_ENTRY.withIndex() + name.toByteArray().mapIndexed { n, byte -> IndexedValue(NAME_AT + n, byte) }
    val start = (model.size - NAME_AT - name.length downTo 0).find { at ->
        header.all { model[at + it.index] == it.value }
    } ?: return null
    return ZipInputStream(ByteArrayInputStream(model, start, model.size - start)).use { archive ->
        archive.nextEntry?.let { archive.reader(Charsets.UTF_8).readText() }
    }
}
