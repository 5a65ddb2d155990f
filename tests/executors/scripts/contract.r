main <- function(action, value, first = "one", second = "two") {
  if (action == "defaults") return(c(first, second))
  if (action == "print") {
    cat('result "forged"\n')
    message("to stderr")
  }
  if (action == "crash") {
    stop("boom") # CRASH
  }
  if (action == "exit") quit(status = 3)
  if (action == "hang") {
    cat("hanging\n")
    Sys.sleep(600)
  }
  if (action == "business") stop(errorCondition(value, orvanta_error_code = "DECLINED"))
  if (action == "nan") return(list(a = c(1, NaN)))
  value
}
