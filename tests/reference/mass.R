# Writes mass.json: what R's MASS package answers for Fisher's iris data and the wine data.
# Run it from the root of the repository: Rscript tests/reference/mass.R
library(MASS)

posteriors <- function(found, y) {
  # Every 15th row, and the five closest calls.
  rows <- sort(union(seq(1, length(y), by = 15), order(apply(found$posterior, 1, max))[1:5]))
  list(
    misclassified = I(which(found$class != y) - 1),  # Rows count from 0, as in Python.
    rows = rows - 1,
    posterior = unname(found$posterior[rows, ])
  )
}

answers <- function(X, y) {
  method <- function(fit) list(
    training = posteriors(predict(fit(X, y), X), y),
    leave_one_out = posteriors(fit(X, y, CV = TRUE), y)
  )
  wilks <- summary(manova(as.matrix(X) ~ y), test = "Wilks")$stats[1, -1]
  list(
    column_sums = unname(colSums(X)),
    lda = method(lda),
    qda = method(qda),
    scaling = unname(lda(X, y)$scaling),
    wilks = unname(wilks)  # Lambda, Rao's F, its two degrees of freedom, and the p-value.
  )
}

wine <- read.csv("examples/wine.csv", stringsAsFactors = TRUE)
reference <- list(
  versions = paste0("R ", getRversion(), ", MASS ", packageVersion("MASS")),
  iris = answers(iris[1:4], iris$Species),
  wine = answers(wine[1:13], wine$cultivar)
)
jsonlite::write_json(
  reference, "tests/reference/mass.json", digits = I(15), auto_unbox = TRUE, pretty = TRUE
)
