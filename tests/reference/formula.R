# Records R's design matrices for random formulas: LC_ALL=en_US.UTF-8 Rscript formula.R, in this folder.
source("mixed_data.R")
set.seed(setting(2, 1))
d <- simulate_rows(40)
new <- simulate_rows(8, spread = 1.9)

plain <- c("x", "z", "k", "m", "f", "o", "g", "h", "b", "`my var`")
calls <- c(
  "I(x^2)", "I(x**2/3)", "I(-x^2+1e5)", "I(k%%3)", "I(k%/%2L)", "I(x>0&b)", "I(m>5|b)", "I(!b)", "I(2^-z)",
  "I(g=='b')", "I(h!='u2')", "I(o>='l')", "I(g<'b')", "I(k%in%c(1,2))", "I(h%in%'u2')", "I(k%in%1:3)", "(x>0)",
  "I(x*0.00001)", "I(b+b)", "I(x%%-0.3)", "I(z%/%0.1)", "I(z%%0.1)", "I(100000*k)", "I((x+z)/2)",
  "factor(k)", "as.factor(k)", "ordered(k)", "factor(b)", "factor(k>1)", "factor(o,ordered=FALSE)",
  "factor(k,levels=c(3,0,1))", "factor(f,labels=c('a','b','c'))", "factor(f,labels='L')", "factor(k/3)",
  "factor(h,exclude=NULL)", "factor(g,exclude='b')", "factor(k*1e5)", "ordered(g,levels=c('b','A','_c'))",
  "factor(f,labels=c('a','a','c'))", "relevel(f,'hi')", "relevel(f,ref=2)", "relevel(factor(k),ref='2')",
  "C(f,contr.sum)", "C(f,helmert)", "C(o,treatment)", "C(f,base=2)", "C(f,contr.treatment(3,base=3))",
  "C(o,contr.poly,2)", "C(o,poly,how.many=1)", "C(f,contr.SAS)",
  "interaction(f,b)", "interaction(h,b,sep='_')", "interaction(f,h,drop=TRUE)", "interaction(f,b,lex.order=TRUE)",
  "cut(x,3)", "cut(z,c(0,2,3,Inf))", "cut(x,c(-Inf,0,Inf))", "cut(k,c(0,1,5,10),include.lowest=TRUE)",
  "cut(k,c(0,1,5,10),right=FALSE)", "cut(k,c(0,2,10),right=F,include.lowest=T)", "cut(z,2,labels=c('p','q'))",
  "cut(z,3,labels=FALSE)", "cut(z*1000,3)", "cut(z,3,dig.lab=5)", "cut(m,3,ordered_result=TRUE)",
  "cut(z,quantile(z),include.lowest=TRUE)", "cut(x,breaks=c(-Inf,-0.5,0.5,Inf),right=FALSE)", "cut(z,seq(0,6,2))",
  "ifelse(b,x,z)", "ifelse(m>5,'up','down')", "ifelse(is.na(m),0,m)", "ifelse(x>1,NA,x)", "ifelse(b,g,'no')",
  "ifelse(b,f,0)", "ifelse(b,x>0,FALSE)",
  "poly(x,2)", "poly(z,degree=3)", "poly(x,3,raw=TRUE)", "poly(k,1)", "poly(x,z,degree=2)", "poly(m,2,raw=T)",
  "ns(x,3)", "ns(k,df=4)", "ns(m,2)", "ns(z,knots=c(2.5,3.5))", "splines::ns(x,df=1)", "ns(z,3,intercept=TRUE)",
  "ns(z,df=3,Boundary.knots=c(2,4))", "ns(k,6)", "ns(z,knots=quantile(z,c(.3,.6)))",
  "bs(x)", "bs(z,5)", "bs(k,df=6)", "bs(k,df=5,degree=1)", "bs(m,degree=2,knots=5)", "bs(z,df=5,intercept=TRUE)",
  "bs(z,4,Boundary.knots=c(2,4))", "bs(k,knots=c(0,2))", "ns(k,knots=c(2,2))",
  "scale(x)", "scale(m)", "scale(z,scale=FALSE)", "scale(z,center=FALSE)", "scale(z,2,3)", "ns(k,knots=c(0,2))",
  "cbind(x,z)", "cbind(a=x,z^2)", "cbind(x^2,z^2)", "offset(x)", "offset(log(z))",
  "log(z)", "log(z,3)", "log(k+1,base=2)", "log2(z)", "log10(z)", "log1p(k)", "exp(x)", "sqrt(z)", "abs(x)",
  "round(x,1)", "round(z)", "round(k*7,-1)", "floor(x)", "ceiling(x)", "sin(2*pi*x)", "cos(z)", "pmin(x,0)",
  "pmax(m,z,4)", "pmax(m,z,na.rm=TRUE)", "I(x-mean(x))", "I(x-mean(x,trim=0.1))", "I(m/sd(m,na.rm=TRUE))",
  "I(z>median(z))", "I((z-min(z))/max(z,k))", "I(z>quantile(z,0.3))", "I(z-quantile(z,0.3,type=1))", "is.na(m)",
  sprintf("I(z-quantile(z,0.325,type=%d))", c(2:6, 8:9)), "factor(round(m),exclude=NULL)",
  "C(f,treatment,1)", "as.numeric(f)", "as.numeric(b)", "as.integer(x*3)", "as.integer(o)",
  "as.character(k)", "as.character(f)", "as.character(b)", "as.numeric(as.character(k))", "as.numeric(factor(g))")
# R computes these afresh on new rows, where glmlite keeps what it learned.
relearned <- "mean|sd\\(|median|min\\(z|quantile|cut\\([^,]*,[0-9]|numeric\\(factor|relevel\\(factor|scale\\(z,2"

term <- function(depth) {
  if (depth == 0 || runif(1) < 0.25) return(pick(if (runif(1) < 0.6) plain else calls))
  sign <- pick(c("+", "+", "+", "*", ":", ":", "/", "-", "%in%", "^"))
  if (sign == "^") return(sprintf("(%s + %s)^2", term(depth - 1), term(0)))
  sprintf(pick(c("%s %s %s", "(%s %s %s)")), term(depth - 1), sign, term(depth - 1))
}
random <- function() paste(pick(c("~", "~", "~", "~ 0 +", "z ~ . +")), term(pick(2:3)), pick(c("", "", "", "- 1")))

# One weighted sum stands for each column.
sums <- function(X) I(as.vector(sin(seq_len(nrow(X))) %*% X))
design <- function(formula, contrasts = NULL) {
  frame <- model.frame(as.formula(formula), d, drop.unused.levels = TRUE)
  X <- model.matrix(terms(frame), frame, contrasts)
  stopifnot(ncol(X) %in% 1:setting(4, 30))
  case <- list(formula = formula, contrasts = contrasts, names = I(colnames(X)), rows = nrow(X), sums = sums(X))
  if (!grepl(relearned, formula)) try(silent = TRUE, {
    right <- delete.response(terms(frame))
    fresh <- model.frame(right, new, na.action = na.pass, xlev = .getXlevels(right, frame))
    case$new_sums <- sums(na.omit(model.matrix(right, fresh, attr(X, "contrasts"))))
  })
  case
}
attempt <- function(...) tryCatch(suppressWarnings(design(...)), error = function(e) NULL)
schemes <- c("contr.sum", "contr.helmert", "contr.poly", "contr.SAS", "contr.treatment")
cases <- c(lapply(paste("~", calls), attempt), lapply(seq_len(setting(1, 60)), function(i) {
  formula <- random()
  if (grepl("offset", formula)) formula <- paste(gsub("offset", "I", formula), "+ offset(x)")
  if (grepl("^z ~.*z", formula)) return(NULL)  # The response is no predictor.
  if (i %% 4) return(attempt(formula))
  attempt(paste(formula, "+ f"), list(f = pick(schemes)))
}))
record(list(data = d, new = new, cases = Filter(length, cases)), "formula.json")
