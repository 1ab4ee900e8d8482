# Print the CPU seconds of lavaan's bootstrap of a path model.
# Usage: Rscript lavaan_bootstrap.R data.csv replicates model 'further arguments of sem'
suppressPackageStartupMessages(library(lavaan))
args <- commandArgs(trailingOnly = TRUE)
usual <- list(model = args[3], data = read.csv(args[1]), se = "bootstrap", bootstrap = as.integer(args[2]))
further <- eval(parse(text = sprintf("list(%s)", args[4])))
set.seed(1)
used <- system.time(do.call("sem", c(usual, further)))
cat(used[["user.self"]] + used[["sys.self"]], "\n")
