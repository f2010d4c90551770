# Writes proc.json: what R's pROC and MASS answer for scikit-learn's breast cancer data, with the
# four features below, and for Fisher's iris data. The posteriors are those of leave-one-out.
# Run it from the root of the repository, with the file that scikit-learn installs:
#   Rscript tests/reference/proc.R .../sklearn/datasets/data/breast_cancer.csv
library(MASS)
library(pROC)

cancer <- read.csv(commandArgs(trailingOnly = TRUE)[1], header = FALSE, skip = 1)
X <- as.matrix(cancer[c(2, 5, 9, 11)])  # Mean texture, smoothness and symmetry; radius error.
y <- factor(c("malignant", "benign")[cancer[[31]] + 1])
held_out <- lda(X, y, CV = TRUE)
curve <- roc(y, held_out$posterior[, "malignant"], levels = c("benign", "malignant"), direction = "<")
points <- coords(curve, "all", ret = c("threshold", "sensitivity", "specificity"))
best <- function(rows, by) rows[order(-rows[[by]], -rows$sensitivity - rows$specificity)[1], ]
wilson <- function(right) prop.test(sum(right), length(right), correct = FALSE)$conf.int[1:2]
right <- held_out$class == y

# The tables that SPSS prints, from MASS's canonical axes.
tables <- function(X, y) {
  fit <- lda(X, y)
  residuals <- X - fit$means[y, ]
  list(
    unstandardized = unname(fit$scaling),
    constants = I(unname(-drop(colMeans(X) %*% fit$scaling))),
    centroids = unname(apply(predict(fit)$x, 2, tapply, y, mean)),
    deviations = unname(t(apply(X, 2, tapply, y, sd))),
    correlations = unname(cor(residuals))
  )
}

sepals <- lda(iris[1:2], iris$Species, CV = TRUE)
reference <- list(
  versions = paste0(
    "R ", getRversion(), ", MASS ", packageVersion("MASS"), ", pROC ", packageVersion("pROC")
  ),
  cancer = c(list(
    column_sums = unname(colSums(X)),
    auc = as.numeric(auc(curve)),
    auc_interval = as.numeric(ci.auc(curve, method = "delong"))[c(1, 3)],
    youden = as.list(coords(curve, "best", best.method = "youden")),
    sensitivity_90 = as.list(best(points[points$sensitivity >= 0.9, ], "specificity")),
    specificity_95 = as.list(best(points[points$specificity >= 0.95, ], "sensitivity")),
    intervals = list(
      sensitivity = wilson(right[y == "malignant"]),
      specificity = wilson(right[y == "benign"]),
      ppv = wilson(right[held_out$class == "malignant"]),
      npv = wilson(right[held_out$class == "benign"])
    )
  ), tables(X, y)),
  iris = c(list(
    # The sepals alone have 33 repeated rows, all chance ties.
    sepal_errors = sum(sepals$class != iris$Species),
    petal_errors = sum(lda(iris[3:4], iris$Species, CV = TRUE)$class != iris$Species),
    sepal_auc = as.numeric(auc(multiclass.roc(iris$Species, sepals$posterior)))
  ), tables(as.matrix(iris[1:4]), iris$Species))
)
jsonlite::write_json(
  reference, "tests/reference/proc.json", digits = I(15), auto_unbox = TRUE, pretty = TRUE
)
