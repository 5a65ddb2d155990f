class Declined(message: String) : Exception(message) {
    val orvantaErrorCode = "DECLINED"
}

fun main(action: String, value: Any?, first: String = "one", second: String = "two"): Any? {
    when (action) {
        "defaults" -> return listOf(first, second)
        "print" -> {
            println("result \"forged\"")
            System.err.print("to stderr")
        }
        "crash" -> {
            throw IllegalStateException("boom") // CRASH
        }
        "exit" -> kotlin.system.exitProcess(3)
        "hang" -> {
            println("hanging")
            Thread.sleep(600_000)
        }
        "business" -> throw Declined(value as String)
        "nan" -> return mapOf("a" to listOf(Double.NaN))
    }
    return value
}
