# Time one Poisson fit of lme4:  Rscript time_glmer.R CSV FORMULA
# Prints CPU seconds (loading and reading left out) and the standard deviation of the effects.
args <- commandArgs(TRUE)
suppressMessages(library(lme4))
d <- read.csv(args[1])
seconds <- sum(system.time(fit <- glmer(as.formula(args[2]), d, poisson))[1:2])
cat(seconds, sqrt(VarCorr(fit)[[1]][1]), "\n")
