class Declined extends Exception {
    String orvanta_error_code = "DECLINED"

    Declined(String message) { super(message) }
}

def main(String action, value, first = "one", second = "two") {
    if (action == "defaults") return ["$first", second]
    if (action == "print") {
        println 'result "forged"'
        System.err.print "to stderr"
    }
    if (action == "crash") {
        throw new IllegalStateException("boom") // CRASH
    }
    if (action == "exit") System.exit(3)
    if (action == "hang") {
        println "hanging"
        sleep 600_000
    }
    if (action == "business") throw new Declined(value)
    if (action == "nan") return [a: [Double.NaN]]
    value
}
