package org.lcttf

// Lets tests/android drive the library.

import java.io.File
import java.nio.ByteBuffer
import java.util.Random

/** Python gives each picture as ARGB integers, width, height, orientation, and further numbers. */
private val pictures = generateSequence { ask("picture").ifEmpty { null } }.map { fields ->
    val numbers = fields.drop(1).map { String(it).toInt() }
    val argb = IntArray(fields[0].size / 4).also(ByteBuffer.wrap(fields[0]).asIntBuffer()::get)
    Picture(numbers[0], numbers[1], argb, numbers[2]) to numbers.drop(3)
}

private fun classifier(model: ByteArray) = Classifier(PipedEngine(model), readLabels(model))

private fun Verdict.said() = (listOf(answers[0].label) + doubts).joinToString(" ")

private fun train(model: ByteArray): List<Float> = Trainer(PipedEngine(model), readLabels(model)).use { trainer ->
    val examples = pictures.map { (picture, numbers) -> Example(trainer.prepare(picture), numbers[0]) }.toList()
    val start = trainer.getWeights()
    val losses = List(16) { trainer.trainEpoch(examples, 0.01f, Random(0)) }
    trainer.putWeights(start)
    losses + trainer.trainEpoch(examples, 0.01f, Random(0))
}

private fun takePart(link: String): ByteArray = Client(Invitation(link)).use { client ->
    val run = client.describe()
    val examples = pictures.map { (picture, numbers) -> Example(run.prepare(picture), numbers[0]) }.toList()
    val model = client.takePart(client.join(run, examples, newNonce()), examples, ::PipedEngine) {
        ask("progress", it.run.state.name.lowercase(), it.run.round, it.task.orEmpty(), it.setback.orEmpty())
    }
    val problems = classifier(model.file).use(Golden(model.golden)::problems)
    check(problems.isEmpty()) { problems }
    model.file
}

private fun deep(file: File, preparation: Preparation) =
    file.inputStream().use(DeepPng::read)?.picture(preparation.bitDepths, 1)?.fitted(8, 8, preparation) ?: ""

fun main(arguments: Array<String>) {
    val model by lazy { File(arguments[1]).readBytes() }
    val results: List<Any> = when (val job = arguments[0]) {
        "fit" -> pictures.map { (picture, size) ->
            picture.fitted(size[0], size[1], Preparation(size[2] / 100.0))
        }.toList()

        "deep" -> arguments.drop(2).map { deep(File(it), readLabels(model).preparation) }

        "golden" -> classifier(model).use(Golden(File(arguments[2]).readText())::problems)

        "classify" -> classifier(model).use { loaded -> pictures.map { loaded.classify(it.first)[0].label }.toList() }

        "assess" -> classifier(model).use { loaded -> pictures.map { loaded.assess(it.first).said() }.toList() }

        "train" -> train(model)

        "join" -> listOf(takePart(arguments[1]))

        else -> error("There is no job $job.")
    }
    ask("results", *results.toTypedArray())
}
