package org.lcttf.sample

import android.app.Activity
import android.content.Intent
import android.os.Bundle
import android.view.Gravity
import android.widget.Button
import android.widget.LinearLayout
import android.widget.TextView
import java.util.concurrent.Executors
import org.lcttf.Golden
import org.lcttf.android.openClassifier
import org.lcttf.android.readPicture

/** Checks the model against its golden answers, then classifies the photographs that are picked. */
class MainActivity : Activity() {
    private val worker = Executors.newSingleThreadExecutor() // An interpreter is not thread-safe.
    private val classifier = lazy { openClassifier(assets, "model_int8.tflite") }
    private lateinit var status: TextView

    override fun onCreate(savedInstanceState: Bundle?) {
        super.onCreate(savedInstanceState)
        status = TextView(this).apply { gravity = Gravity.CENTER }
        val pick = Button(this).apply { text = "Pick a photograph" }
        pick.setOnClickListener {
            startActivityForResult(Intent(Intent.ACTION_GET_CONTENT).setType("image/*"), 0)
        }
        setContentView(LinearLayout(this).apply {
            orientation = LinearLayout.VERTICAL
            gravity = Gravity.CENTER
            addView(status)
            addView(pick)
        })
        show {
            val json = assets.open("model_int8.golden.json").use { it.reader().readText() }
            val problems = Golden(json).problems(classifier.value)
            if (problems.isEmpty()) "The golden answers match." else problems.joinToString("\n")
        }
    }

    override fun onActivityResult(requestCode: Int, resultCode: Int, data: Intent?) {
        val uri = data?.data ?: return
        show {
            val answers = classifier.value.classify(readPicture(contentResolver, uri))
            answers.take(3).joinToString("\n") { "%s  %.1f%%".format(it.label, 100 * it.confidence) }
        }
    }

    override fun onDestroy() {
        worker.execute { if (classifier.isInitialized()) classifier.value.close() }
        worker.shutdown()
        super.onDestroy()
    }

    private fun show(work: () -> String) = worker.execute {
        val text = try { work() } catch (error: Exception) { error.toString() }
        runOnUiThread { status.text = text }
    }
}
