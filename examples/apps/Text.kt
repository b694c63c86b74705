// What an app needs around a file that takes text: bytes in, and the outputs as labels or spans. See docs/phones.md.
import java.nio.ByteBuffer

/** `start` and `end` index the Kotlin string. */
data class Entity(val text: String, val label: String, val start: Int, val end: Int, val score: Float)

/** UTF-8, cut or padded with zeros to the size of the input tensor. */
fun textInput(text: String, size: Int): ByteBuffer =
    ByteBuffer.allocateDirect(size).put(text.toByteArray().copyOf(size)).also { it.rewind() }

/** From an offset in UTF-8 to one in the string. */
fun stringIndex(utf8: ByteArray, offset: Int): Int = String(utf8, 0, offset).length

fun entities(text: String, labels: List<String>, count: Int, found: Array<IntArray>, scores: FloatArray): List<Entity> {
    val utf8 = text.toByteArray()
    return found.take(count).mapIndexed { index, (first, last, label) ->
        val (start, end) = stringIndex(utf8, first) to stringIndex(utf8, last)
        Entity(text.substring(start, end), labels[label], start, end, scores[index])
    }
}

/** Null for off-topic text: `minScore` is the `min_score` that `finetune` printed. */
fun bestLabel(labels: List<String>, scores: FloatArray, minScore: Float): Pair<String, Float>? =
    labels.zip(scores.toList()).maxBy { it.second }.takeIf { it.second >= minScore }
