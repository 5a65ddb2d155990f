# Serve an R script: runner.r SCRIPT
# Everything is local, under the base environment, so the script's names cannot shadow ours.
local(envir = new.env(parent = baseenv()), {
  script <- commandArgs(trailingOnly = TRUE)[[1]]
  requests <- file("/dev/fd/3", "r", raw = TRUE)
  replies <- file("/dev/fd/4", "w", raw = TRUE)
  options(warn = 1, keep.source = TRUE)
  loadNamespace("jsonlite")

  send <- function(kind, body) {
    # 17 digits bring every double back exactly.
    json <- jsonlite::toJSON(body, auto_unbox = TRUE, digits = I(17), null = "null", na = "null")
    flush(stdout())
    writeLines(paste(kind, json), replies, useBytes = TRUE)
    flush(replies)
  }

  # An array of like scalars becomes a vector. One of length 1 is marked, and so stays an array.
  vectorise <- function(value) {
    if (is.integer(value)) return(as.double(value)) # as a literal is: integers overflow to NA
    if (!is.list(value) || length(value) == 0) return(value)
    modes <- unique(vapply(value, mode, ""))
    if (is.null(names(value)) && length(modes) == 1 && modes %in% c("numeric", "character", "logical")) {
      items <- unlist(value)
      if (is.integer(items)) items <- as.double(items)
      return(if (length(items) == 1) I(items) else items)
    }
    lapply(value, vectorise)
  }

  # Left alone, jsonlite would write null for NaN, and drop names and fractions of a second.
  simplify <- function(value) {
    if (is.function(value) || is.environment(value)) stop("a ", class(value)[[1]], " has no JSON form")
    if (inherits(value, "POSIXt")) return(format(as.POSIXct(value) + 5e-7, "%Y-%m-%dT%H:%M:%OS6Z", tz = "UTC"))
    if (is.double(value) && any(is.nan(value) | is.infinite(value))) stop("NaN and Inf are not JSON numbers")
    if (is.atomic(value) && !is.null(names(value))) return(as.list(value))
    if (is.list(value)) value[] <- lapply(value, function(item) simplify(if (is.data.frame(value) && is.atomic(item)) unname(item) else item))
    value
  }

  # Gives list(value), or reports the failure and gives NULL.
  attempt <- function(work) {
    stack <- character()
    note_stack <- function(condition) {
      places <- Filter(function(call) identical(attr(attr(call, "srcref"), "srcfile")$filename, script), sys.calls())
      stack <<- rev(vapply(places, function(call) {
        sprintf("%s:%d: %s", script, attr(call, "srcref")[[1]], trimws(as.character(attr(call, "srcref"))[[1]]))
      }, ""))
      # stop() also takes a condition that is no error, and would end the process over it.
      if (!inherits(condition, "error") && identical(sys.function(-1), stop)) invokeRestart("orvanta_fail", condition)
    }
    fail <- function(condition) {
      code <- if (is.list(condition)) condition[["orvanta_error_code"]]
      if (is.null(code)) code <- attr(condition, "orvanta_error_code")
      send("error", list(
        name = class(condition)[[1]],
        message = paste(conditionMessage(condition), collapse = "\n"),
        stack = paste(stack, collapse = "\n"),
        code = if (length(code)) as.character(code)[[1]],
        classes = I(class(condition))
      ))
      NULL
    }
    withRestarts(tryCatch(withCallingHandlers(list(work), condition = note_stack), error = fail), orvanta_fail = fail)
  }

  send("up", NULL)
  loaded <- attempt({
    source(script, keep.source = TRUE, encoding = "UTF-8")
    if (!exists("main", globalenv(), mode = "function")) stop("the script defines no function main")
    formals(get("main", globalenv(), mode = "function"))
  })
  if (is.null(loaded)) quit(save = "no")
  declared <- loaded[[1]]
  send("loaded", list(
    parameters = lapply(setdiff(names(declared), "..."), function(name) {
      list(name = name, required = identical(declared[[name]], quote(expr = )))
    }),
    takes_rest = "..." %in% names(declared)
  ))

  folder <- getwd()
  while (length(request <- readLines(requests, 1, encoding = "UTF-8")) > 0) {
    returned <- attempt(do.call("main", lapply(jsonlite::parse_json(request), vectorise), envir = globalenv()))
    setwd(folder)
    if (!is.null(returned)) {
      tryCatch({
        send("result", simplify(returned[[1]]))
      }, error = function(error) {
        send("error", list(name = "ResultError", message = paste("the result is not JSON:", conditionMessage(error))))
      })
    }
  }
})
