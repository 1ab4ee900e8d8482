# Time one fit of gcmr, with its errors:  Rscript time_gcmr.R CSV FORMULA MARGIN FORM
# Prints CPU seconds (loading and reading left out) and the first slope.
args <- commandArgs(TRUE)
suppressMessages(library(gcmr))
d <- read.csv(args[1])
margin <- if (args[3] == "Gamma") Gamma.marg(link = "log") else get(paste0(args[3], ".marg"))()
seconds <- system.time({
  fit <- gcmr(as.formula(args[2]), data = d, marginal = margin, cormat = cluster.cormat(d$id, args[4]))
  vcov(fit)
})
cat(sum(seconds[1:2]), coef(fit)[2], "\n")
