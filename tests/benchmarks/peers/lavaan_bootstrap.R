# Print the CPU seconds of lavaan's bootstrap of a mediation model.
# Usage: Rscript lavaan_bootstrap.R data.csv replicates
suppressPackageStartupMessages(library(lavaan))
args <- commandArgs(trailingOnly = TRUE)
data <- read.csv(args[1])
model <- "
  chest ~ weight
  abdomen ~ chest + weight
  siri ~ abdomen + chest + weight
"
set.seed(1)
used <- system.time(
  sem(model, data, fixed.x = FALSE, se = "bootstrap", bootstrap = as.integer(args[2]))
)
cat(used[["user.self"]] + used[["sys.self"]], "\n")
