package org.lcttf

// Lets tests/android drive the library. Python answers the engine's calls with the real LiteRT.

import java.io.File
import java.nio.ByteBuffer
import java.util.Base64
import java.util.Random

private fun encoded(bytes: ByteArray) = Base64.getEncoder().encodeToString(bytes)

private fun encoded(buffer: ByteBuffer) = encoded(ByteArray(buffer.remaining()).also { buffer.get(it) })

private fun decoded(text: String) = directBuffer(Base64.getDecoder().decode(text))

private fun ask(request: String): List<String> {
    println(request)
    return readLine()!!.split(" ")
}

private class PipedEngine : Engine {
    override fun inputShape(signature: String, name: String) =
        ask("shape $signature $name").map { it.toInt() }.toIntArray()

    override fun run(signature: String, inputs: Map<String, ByteBuffer>): Map<String, ByteBuffer> {
        check(inputs.values.all { it.isDirect && it.position() == 0 })
        val fields = inputs.entries.joinToString(" ") { "${it.key} ${encoded(it.value)}" }
        return ask("run $signature $fields").chunked(2).associate { it[0] to decoded(it[1]) }
    }

    override fun close() {}
}

/** Each line of the file: width, height, orientation, ARGB integers, and further numbers. */
private fun pictures(path: String) = File(path).readLines().map { line ->
    val words = line.split(" ")
    val argb = decoded(words[3]).asIntBuffer().let { ints -> IntArray(ints.remaining()) { ints.get(it) } }
    Picture(words[0].toInt(), words[1].toInt(), argb, words[2].toInt()) to words.drop(4).map { it.toInt() }
}

fun main(arguments: Array<String>) {
    val (job, input) = arguments
    val labels by lazy { readLabels(File(arguments[2]).readBytes()) }
    val results = when (job) {
        "fit" -> pictures(input).map { (picture, size) -> encoded(picture.fitted(size[0], size[1])) }
        "golden" -> Golden(File(input).readText()).problems(Classifier(PipedEngine(), labels))
        "classify" -> Classifier(PipedEngine(), labels).let { classifier ->
            pictures(input).map { classifier.classify(it.first)[0].label }
        }
        else -> Trainer(PipedEngine(), labels).let { trainer ->
            val examples = pictures(input).map { Example(trainer.prepare(it.first), it.second[0]) }
            val start = trainer.getWeights()
            val losses = List(4) { trainer.trainEpoch(examples, 0.01f, Random(0)) }
            trainer.putWeights(start)
            (losses + trainer.trainEpoch(examples, 0.01f, Random(0))).map { it.toString() }
        }
    }
    for (result in results) println("result ${encoded(result.toByteArray())}")
}
