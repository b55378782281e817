package org.lcttf

import org.json.JSONArray
import org.json.JSONObject

/**
 * How a picture becomes a model's input. The defaults are for a file or a run that does not say.
 *
 * A picture is cropped to its centre, unless that would drop a larger share than [maxCrop].
 * A 16-bit PNG file is read at the first of [bitDepths] that holds its brightest value.
 */
data class Preparation(val maxCrop: Double = 1.0, val bitDepths: List<Int> = listOf(8, 12, 16)) {
    internal constructor(json: JSONObject) :
        this(json.getDouble("max_crop"), json.list("bit_depths", JSONArray::getInt))
}
