# Fits an additive model with acepack or mgcv::bam, and prints the median CPU seconds of the fit alone.
# Usage: Rscript additive_peers.R acepack|bam SOURCE ROWS REPEATS TARGET
# SOURCE holds doubles: y, then each predictor. TARGET gets the left side at the data, then the right side.

arguments <- commandArgs(trailingOnly = TRUE)
tool <- arguments[1]
package <- c(acepack = "acepack", bam = "mgcv")[[tool]]
if (!suppressMessages(require(package, character.only = TRUE, quietly = TRUE))) {
  cat(sprintf("R's %s is not installed: apt install r-cran-%s", package, package))
  quit(status = 3)
}

values <- matrix(readBin(arguments[2], "double", file.size(arguments[2]) / 8), nrow = as.integer(arguments[3]))
y <- values[, 1]
x <- values[, -1, drop = FALSE]
colnames(x) <- paste0("x", seq_len(ncol(x)))
frame <- data.frame(y, x)
# Cubic regression splines are the quickest of bam's bases to set up.
model <- reformulate(sprintf("s(%s, bs = 'cr')", colnames(x)), "y")

fit <- list(
  acepack = function() with(acepack::ace(x, y), c(ty, rowSums(tx))),
  bam = function() c(y, fitted(mgcv::bam(model, data = frame, discrete = TRUE, nthreads = 1)))
)[[tool]]

seconds <- numeric(as.integer(arguments[4]))
for (run in seq_along(seconds)) {
  seconds[run] <- sum(system.time(sides <- fit())[c("user.self", "sys.self")])
}
writeBin(as.double(sides), arguments[5])
cat(median(seconds))
