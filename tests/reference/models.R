# R's answers for families, formulas and errors on the bundled samples.
# From the top of the repository: Rscript tests/reference/models.R
suppressMessages({ library(glmnet); library(jsonlite); library(MASS); library(sandwich); library(splines) })

flights <- read.csv("data/flights.csv", stringsAsFactors = TRUE)
abalone <- read.csv("data/abalone.csv", stringsAsFactors = TRUE)
penguins <- read.csv("data/penguins.csv", stringsAsFactors = TRUE)
exact <- glm.control(epsilon = 1e-14, maxit = 200)
rows <- c(1, 100, 300)

# The service writes originJFK as origin=JFK, ns(x, 3)1 as ns(x, 3)[1] and a:b as a*b.
our_names <- function(terms) {
  terms <- gsub("\\b(origin|sex|species)(?=\\w)", "\\1=", terms, perl = TRUE)
  terms <- sub("\\)(\\d)$", ")[\\1]", terms)
  gsub(":", "*", sub("(Intercept)", "(intercept)", terms, fixed = TRUE))
}

# Each term's estimate and, given a covariance, its Wald test. An infinite df makes that a z test.
coefficients_of <- function(estimates, covariance = NULL, df = Inf) {
  terms <- lapply(seq_along(estimates), function(i) {
    term <- list(estimate = estimates[[i]])
    if (!is.null(covariance)) {
      term$std_error <- sqrt(covariance[i, i])
      term$p_value <- 2 * pt(-abs(term$estimate / term$std_error), df)
    }
    term
  })
  setNames(terms, our_names(names(estimates)))
}

case <- function(data, request, coefficients, ...) {
  list(data = paste0(data, ".csv"), request = request, coefficients = coefficients, ...)
}

glm_case <- function(data, request, fit, covariance = NULL, ...) {
  # glm's covariance uses the weights of its last step but one, so take one more step from the solution.
  if (!inherits(fit, "negbin")) fit <- eval(update(fit, start = coef(fit), evaluate = FALSE), list(fit = fit), parent.frame())
  estimates_dispersion <- fit$family$family %in% c("quasipoisson", "Gamma", "quasi")
  statistics <- list(deviance = deviance(fit), null_deviance = fit$null.deviance)
  if (!is.na(fit$aic)) statistics$aic <- AIC(fit)
  if (estimates_dispersion) statistics$dispersion <- summary(fit)$dispersion
  statistics$theta <- fit$theta
  covariance <- if (is.null(covariance)) vcov(fit) else covariance(fit)
  case(data, request, coefficients_of(coef(fit), covariance, if (estimates_dispersion) fit$df.residual else Inf),
       statistics = statistics, predict = list(rows = rows - 1, predictions = unname(fitted(fit)[rows])), ...)
}

lm_case <- function(data, request, fit, covariance = vcov(fit), df = fit$df.residual, ...) {
  case(data, request, coefficients_of(coef(fit), covariance, df),
       statistics = list(r2 = summary(fit)$r.squared, sigma = sigma(fit), aic = AIC(fit)), ...)
}

cases <- list()

# Counts with an exposure.
counts <- cancelled ~ origin + distance + month + offset(log(scheduled))
count_request <- function(family, ...) {
  list(algorithm = "glm", family = family, formula = "cancelled ~ origin + distance + month", exposure = "scheduled", ...)
}
for (family in c("poisson", "quasipoisson")) {
  cases[[paste("flights,", family)]] <- glm_case("flights", count_request(family), glm(counts, family, flights, control = exact))
}
cases[["flights, negative binomial"]] <- glm_case(
  "flights", count_request("negative_binomial"), glm.nb(counts, flights, control = glm.control(1e-12, 200)))
cases[["flights, clustered Poisson"]] <- glm_case(
  "flights", count_request("poisson", errors = list(cluster = "carrier")), glm(counts, poisson, flights, control = exact),
  covariance = function(fit) vcovCL(fit, flights$carrier, type = "HC0"))

tweedie <- function(power) {
  unit_deviance <- function(y, mu) {
    2 * (y^(2 - power) / ((1 - power) * (2 - power)) - y * mu^(1 - power) / (1 - power) + mu^(2 - power) / (2 - power))
  }
  quasi("log", list(name = "power", varfun = function(mu) mu^power, validmu = function(mu) all(mu > 0),
                    dev.resids = function(y, mu, wt) wt * unit_deviance(y, mu),
                    initialize = expression({ n <- rep(1, nobs); mustart <- y + 0.1 })))
}
cases[["flights, Tweedie"]] <- glm_case(
  "flights", count_request("tweedie", power = 1.3), glm(counts, tweedie(1.3), flights, control = exact))

net <- glmnet(model.matrix(~ origin + distance + month, flights)[, -1], flights$cancelled, poisson(),
              offset = log(flights$scheduled), alpha = 0.7, lambda = 1, control = list(thresh = 1e-16, epsnr = 1e-14))
cases[["flights, Poisson elastic net"]] <- case(
  "flights", count_request("poisson", penalty = "elasticnet", alpha = 1, l1_ratio = 0.7),
  coefficients_of(coef(net)[, 1]), tolerance = 1e-4)

# Proportions, with their trials as weights.
for (link in c("logit", "probit", "cloglog")) {
  cases[[paste("flights, binomial with", link)]] <- glm_case(
    "flights",
    list(algorithm = "glm", family = "binomial", link = link, weights = "scheduled",
         formula = "I(cancelled / scheduled) ~ origin + distance + month"),
    glm(cancelled / scheduled ~ origin + distance + month, binomial(link), flights, scheduled, control = exact))
}

cases[["abalone, gamma"]] <- glm_case(
  "abalone", list(algorithm = "glm", family = "gamma", formula = "whole_weight ~ sex + log(length) + rings"),
  glm(whole_weight ~ sex + log(length) + rings, Gamma("log"), abalone, control = exact))

# Least squares with formulas, weights and other errors.
ols <- function(formula, ...) list(algorithm = "ols", formula = formula, ...)
for (formula in c("rings ~ sex + ns(shell_weight, 3) + poly(length, 2)", "log(rings) ~ sex * diameter", "rings ~ 0 + sex + height")) {
  cases[[paste("abalone,", formula)]] <- lm_case("abalone", ols(formula), lm(formula, abalone))
}
weighted <- lm(cancelled ~ origin + distance, flights, weights = scheduled)
cases[["flights, precision weights"]] <- lm_case("flights", ols("cancelled ~ origin + distance", weights = "scheduled"), weighted)
plain <- lm(cancelled ~ origin + scheduled, flights)
for (type in c("HC0", "HC1", "HC2", "HC3")) {
  cases[[paste("flights,", type)]] <- lm_case(
    "flights", ols("cancelled ~ origin + scheduled", errors = tolower(type)), plain, vcovHC(plain, type))
}
cases[["flights, clustered errors"]] <- lm_case(
  "flights", ols("cancelled ~ origin + scheduled", errors = list(cluster = "carrier")), plain,
  vcovCL(plain, flights$carrier, type = "HC1"), nlevels(flights$carrier) - 1)

# auto, held to least squares, with a fold for each month.
out_of_fold <- unlist(lapply(1:12, function(held_out) {
  tested <- flights[flights$month == held_out, ]
  tested$cancelled - predict(lm(cancelled ~ origin + scheduled, flights[flights$month != held_out, ]), tested)
}))
cases[["flights, auto"]] <- lm_case(
  "flights", list(algorithm = "auto", among = list("ols"), formula = "cancelled ~ origin + scheduled", cv = list(column = "month")),
  plain, cv_mse = mean(out_of_fold^2))

# Firth's estimate is the plain one once each row has half its leverage added to both outcomes.
sexed <- na.omit(penguins)
x <- model.matrix(~ species + bill_depth_mm + body_mass_g, sexed)
male <- as.numeric(sexed$sex == "male")
p <- rep(0.5, nrow(x))
for (step in 1:100) {
  leverage <- hat(x * sqrt(p * (1 - p)), intercept = FALSE)
  firth <- glm.fit(x, (male + leverage / 2) / (1 + leverage), 1 + leverage, family = quasibinomial(), control = exact)
  p <- firth$fitted.values
}
cases[["penguins, Firth"]] <- case(
  "penguins", list(algorithm = "logistic", penalty = "firth", positive_class = "male",
                   formula = "sex ~ species + bill_depth_mm + body_mass_g"),
  coefficients_of(coef(firth), solve(crossprod(x * sqrt(p * (1 - p))))))

lines <- sprintf(' "%s": %s', names(cases), sapply(cases, toJSON, auto_unbox = TRUE, digits = I(13)))
writeLines(c("{", paste(lines, collapse = ",\n"), "}"), "tests/reference/models.json")
