package org.lcttf

import org.json.JSONObject

/** The coordinator's description of a run at one moment. */
class Run internal constructor(json: JSONObject) {
    enum class State { GATHERING, TRAINING, EXPORTING, FINISHED, PREVIEW }

    /** The part that this phone has had. The [accuracy] is the shared model's on the phone's own [testImages]. */
    class Phone internal constructor(json: JSONObject) {
        val name: String = json.getString("name")
        val rounds: Int = json.getInt("rounds")
        val accuracy: Double? = json.optional("accuracy", JSONObject::getDouble)
        val testImages: Int = json.optInt("test_images")
    }

    init {
        if (json.getInt("protocol") != 1) throw misunderstood("it is in version ${json.get("protocol")}, not 1.")
    }

    /** It names the run across restarts of the coordinator. */
    val id: String = json.getString("run")
    val title: String = json.getString("title")
    val classes: List<String> = json.strings("classes")
    val imageHeight: Int = json.getJSONArray("image_size").getInt(0)
    val imageWidth: Int = json.getJSONArray("image_size").getInt(1)
    val preparation: Preparation = json.optJSONObject("preparation")?.let(::Preparation) ?: Preparation()
    val mostImages: Int = json.getInt("most_images")

    /** These sentences say what will leave the phone. Show them before joining. */
    val discloses: List<String> = json.strings("discloses")
    val state: State = json.getString("state").let { name ->
        State.entries.find { it.name.equals(name, ignoreCase = true) } ?: throw misunderstood("the state is $name.")
    }

    /** This many rounds are finished, of [rounds], which is null while phones gather. */
    val round: Int = json.optInt("round")
    val rounds: Int? = json.optional("rounds", JSONObject::getInt)

    /** It is null until the phone has joined. */
    val phone: Phone? = json.optional("phone", JSONObject::getJSONObject)?.let(::Phone)

    internal val modelAndGolden: Pair<String, String>? =
        json.optional("model", JSONObject::getJSONObject)?.let { it.getString("file") to it.getString("golden") }

    /** Makes the bytes of an [Example]: the picture upright, cropped and resized as in training. */
    fun prepare(picture: Picture): ByteArray = picture.fitted(imageWidth, imageHeight, preparation)
}
