# Times one R call on arrays in memory: `fits.R forward|gaussian|binomial ROWS`. Prints seconds, then its answers.
arguments <- commandArgs(TRUE)
read <- function(name) readBin(name, "double", file.size(name) / 8)
x <- matrix(read("x"), nrow = as.integer(arguments[2]))
y <- read("y")

if (arguments[1] == "forward") {
  call <- function() leaps::regsubsets(x, y, nvmax = ncol(x), method = "forward")
  answers <- function(fit) list(fit$vorder[-1] - 2)
} else {
  loadNamespace("glmnet")
  grid <- read("grid")
  fold <- read("fold") + 1
  call <- function() glmnet::cv.glmnet(x, y, family = arguments[1], lambda = grid, foldid = fold, standardize = FALSE)
  answers <- function(fit) list(fit$cvm, fit$glmnet.fit$beta[, 50])
}

times <- c()
while (length(times) < 5 && sum(times) < 6) times <- c(times, system.time(fit <- call())[["elapsed"]])
lists <- sapply(answers(fit), function(values) paste0("[", paste(values, collapse = ","), "]"))
cat("[", paste(c(min(times), lists), collapse = ","), "]\n", sep = "")
