package org.lcttf

import java.util.Random

/** An image from [Classifier.prepare], and the position of its class in the labels. */
class Example(val prepared: ByteArray, val label: Int)

/** A model from `lct export --trainable`. It classifies with the weights that it has reached. */
class Trainer(engine: Engine, labels: List<String>) : Classifier(engine, labels) {
    val batchSize = engine.inputShape("train", "labels")[0]

    /** All weights as one vector: what a client would send to a server, or keep between starts. */
    fun getWeights(): FloatArray =
        engine.run("get_weights", mapOf("unused" to directBuffer(4))).getValue("weights").floats()

    /** Also starts the optimizer afresh. */
    fun putWeights(weights: FloatArray) {
        val wanted = engine.inputShape("put_weights", "weights")[0]
        require(weights.size == wanted) { "The model has $wanted weights, not ${weights.size}." }
        engine.run("put_weights", mapOf("weights" to directBuffer(weights)))
    }

    /** One shuffled pass, in batches of equal size. Returns the mean loss. */
    fun trainEpoch(examples: List<Example>, learningRate: Float, random: Random = Random()): Float {
        require(examples.isNotEmpty()) { "There are no examples." }
        require(examples.all { it.label in labels.indices }) { "Labels run from 0 to ${labels.size - 1}." }
        val counts = FloatArray(labels.size)
        for (example in examples) counts[example.label] += 1f
        val shuffled = examples.shuffled(random)
        val steps = (examples.size + batchSize - 1) / batchSize
        val ends = List(steps + 1) { (it.toLong() * examples.size / steps).toInt() }
        val losses = List(steps) { step(shuffled.subList(ends[it], ends[it + 1]), counts, learningRate) }
        return losses.average().toFloat()
    }

    private fun step(examples: List<Example>, classCounts: FloatArray, learningRate: Float): Float {
        val batch = List(batchSize) { examples[it % examples.size] } // The size is fixed in the file.
        val images = directBuffer(batchSize * batch[0].prepared.size)
        images.duplicate().let { filling -> batch.forEach { filling.put(it.prepared) } }
        val inputs = mapOf(
            "images" to images,
            "labels" to directBuffer(IntArray(batchSize) { batch[it].label }),
            "class_counts" to directBuffer(classCounts),
            "learning_rate" to directBuffer(floatArrayOf(learningRate))
        )
        return engine.run("train", inputs).getValue("loss").floats()[0]
    }
}
