# Writes categories.json: MASS on simulated rows with factors. Run: Rscript categories.R
library(MASS)
set.seed(1)
n <- 120
y <- rep(0:1, c(70, 50))
rows <- data.frame(
  y = y,
  age = round(rnorm(n, 40 + 4 * y, 8), 2),
  region = c("east", "north", "south", "west")[1 + rbinom(n, 3, 0.4 + 0.2 * y)],
  smoker = runif(n) < 0.3 + 0.3 * y,
  weight = round(rnorm(n, 70, 9 + 4 * y), 2),
  visits = c("none", "one", "several")[1 + rbinom(n, 2, 0.5)]
)
linear <- lda(y ~ ., rows)
values <- c(as.list(rows), list(
  lda = predict(linear)$posterior[, 2],
  qda = predict(qda(y ~ ., rows))$posterior[, 2],
  left_out = lda(y ~ ., rows, CV = TRUE)$posterior[, 2],
  scaling = linear$scaling[, 1]
))
cell <- function(v) {
  if (is.character(v)) sprintf('"%s"', v) else if (is.logical(v)) tolower(v) else sprintf("%.12g", v)
}
entries <- sprintf('"%s": [%s]', names(values), sapply(values, function(v) toString(cell(v))))
writeLines(c("{", paste(entries, collapse = ",\n"), "}"), "categories.json")
