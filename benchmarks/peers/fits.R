# Times one R call on arrays in memory: `fits.R NAME ROWS`. Prints seconds, then its answers.
arguments <- commandArgs(TRUE)
name <- arguments[1]
read <- function(name) readBin(name, "double", file.size(name) / 8)
read_matrix <- function(name) matrix(read(name), nrow = as.integer(arguments[2]))
x <- read_matrix("x")
y <- read("y")

if (name == "forward") {
  loadNamespace("leaps")
  call <- function() leaps::regsubsets(x, y, nvmax = ncol(x), method = "forward")
  answers <- function(fit) list(fit$vorder[-1] - 2)
} else if (name == "exhaustive") {
  loadNamespace("leaps")
  call <- function() leaps::regsubsets(x, y, nvmax = ncol(x), really.big = TRUE)
  answers <- function(fit) list(summary(fit)$rss, which(summary(fit)$which[which.min(summary(fit)$bic), -1]) - 1)
} else if (name %in% c("feols", "fepois")) {
  fixest::setFixest_nthreads(parallel::detectCores())
  frame <- data.frame(y = y, x = x, g = lapply(data.frame(read_matrix("codes")), factor))
  side <- function(prefix) paste(grep(prefix, names(frame), value = TRUE), collapse = "+")
  formula <- as.formula(paste("y ~", side("^x"), "|", side("^g")))
  if (name == "feols") {
    # Every level counts in the small-sample factor, and a level with one row stays, as in sandwich::vcovCL.
    factors <- fixest::ssc(K.fixef = "full")
    call <- function() fixest::feols(formula, frame, vcov = ~g.X1, ssc = factors, fixef.rm = "none")
  } else {
    frame$exposure <- read("exposure")
    call <- function() fixest::fepois(formula, frame, offset = ~ log(exposure), vcov = "iid")
  }
  answers <- function(fit) list(coef(fit), fixest::se(fit))
} else {
  loadNamespace("glmnet")
  grid <- read("grid")
  fold <- read("fold") + 1
  call <- function() glmnet::cv.glmnet(x, y, family = name, lambda = grid, foldid = fold, standardize = FALSE)
  answers <- function(fit) list(fit$cvm, fit$glmnet.fit$beta[, 50])
}

times <- c()
while (length(times) < 5 && sum(times) < 6) times <- c(times, system.time(fit <- call())[["elapsed"]])
lists <- sapply(answers(fit), function(values) paste0("[", paste(values, collapse = ","), "]"))
cat("[", paste(c(min(times), lists), collapse = ","), "]\n", sep = "")
