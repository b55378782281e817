package org.lcttf

import java.io.Closeable
import java.nio.ByteBuffer

data class Answer(val label: String, val confidence: Float)

enum class Doubt { LOW_CONFIDENCE, UNFAMILIAR }

/** Every class with its probability, the model's answer first, and any reasons not to rely on that. */
data class Verdict(val answers: List<Answer>, val doubts: Set<Doubt>) {
    val isUnsure get() = doubts.isNotEmpty()
}

/** Any model that `lct export` writes, with the [labels] of [readLabels]. Use it from one thread at a time. */
open class Classifier(protected val engine: Engine, val labels: List<String>) : Closeable {
    private val shape = engine.inputShape("infer", "image")
    private val preparation = (labels as? Labels)?.preparation ?: Preparation()

    /** Every class: first the answer at the model's operating point, and then the likeliest. */
    fun classify(picture: Picture): List<Answer> = assess(picture).answers

    /** The same, with whether the model is unsure. A file without the output `unsure` never is. */
    fun assess(picture: Picture): Verdict {
        val outputs = infer(prepare(picture))
        val probabilities = byClass(outputs.getValue("probabilities"))
        val decision = outputs["decision"]?.let(::byClass) ?: probabilities
        val unsure = outputs["unsure"]?.floats()
        return Verdict(
            labels.indices.sortedByDescending { decision[it] }.map { Answer(labels[it], probabilities[it]) },
            Doubt.entries.filter { unsure != null && unsure[it.ordinal] > 0.5f }.toSet()
        )
    }

    /** The model's input: upright, cropped and resized as in training. */
    fun prepare(picture: Picture): ByteArray = picture.fitted(shape[2], shape[1], preparation)

    /** In the order of [labels]. */
    fun probabilities(prepared: ByteArray): FloatArray = byClass(infer(prepared).getValue("probabilities"))

    private fun infer(prepared: ByteArray) = engine.run("infer", mapOf("image" to directBuffer(prepared)))

    private fun byClass(output: ByteBuffer): FloatArray {
        val isIntegerOnly = output.remaining() == labels.size
        if (!isIntegerOnly) return output.floats()
        return FloatArray(labels.size) { (output.get(it).toInt() and 0xFF) / 256f }
    }

    override fun close() = engine.close()
}
