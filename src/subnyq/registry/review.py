"""Entries of the model-based methods in the review by Zha et al. (2023)."""

from subnyq.registry.entry import Method

REVIEW: dict[str, Method] = {
    "cs-gsr": Method(
        "Keeps only the large singular values of each group of similar patches",
        "Zhang, Zhao and Gao, IEEE Trans. Image Process., 2014",
        "subnyq.priors.cs_gsr:CsGsr",
    ),
    "gsrc": Method(
        "Shrinks each group's PCA codes towards their nonlocal mean",
        "Zha et al., IEEE Trans. Image Process., 2020",
        "subnyq.priors.gsrc:Gsrc",
    ),
    "hsse": Method(
        "Group sparsity in the group's own PCA basis and in that of a learned mixture",
        "Zha et al., IEEE Trans. Neural Netw. Learn. Syst., 2021",
        "subnyq.priors.hsse:Hsse",
    ),
    "gsc-ncr": Method(
        "A weighted lp penalty on each group's singular values; also called NCW-NNM",
        "Zha et al., IEEE Trans. Image Process., 2020",
        "subnyq.priors.gsc_ncr:GscNcr",
    ),
    "jasr": Method(
        "Sparsity of each group's 3-D DCT and of the image's wavelets",
        "Eslahi and Aghagolzadeh, IEEE Trans. Image Process., 2016",
        "subnyq.priors.jasr:Jasr",
    ),
    "nnm": Method(
        "The nuclear norm of each group",
        "Cai, Candès and Shen, SIAM J. Optim., 2010",
        "subnyq.priors.nnm:Nnm",
    ),
    "cs-nlr": Method(
        "The weighted nuclear norm of each group",
        "Dong et al., IEEE Trans. Image Process., 2014",
        "subnyq.priors.cs_nlr:CsNlr",
    ),
    "rrc": Method(
        "Shrinks each group's singular values towards those of a reference matrix",
        "Zha et al., IEEE Trans. Image Process., 2020",
        "subnyq.priors.rrc:Rrc",
    ),
    "tnnm": Method(
        "The nuclear norm of each group, without its largest singular values",
        "Geng et al., SIAM J. Imaging Sci., 2018",
        "subnyq.priors.tnnm:Tnnm",
    ),
    "lr-gsc": Method(
        "PCA codes of each group that are both sparse and of low rank",
        "Zha et al., IEEE Trans. Image Process., 2021",
        "subnyq.priors.lr_gsc:LrGsc",
    ),
    "tv": Method(
        "Total variation",
        "Li, Yin and Zhang, CAAM report, 2009",
        "subnyq.solvers.tv:solve",
        prior="subnyq.priors.tv:TotalVariation",
    ),
    "spl": Method(
        "Wiener smoothing and bivariate wavelet shrinkage",
        "Mun and Fowler, ICIP, 2009",
        "subnyq.priors.spl:Spl",
    ),
    "mh": Method(
        "Predicts each block from the windows around it; block operators only",
        "Chen, Tramel and Fowler, Asilomar Conf., 2011",
        "subnyq.solvers.multihypothesis:solve",
    ),
    "dl-cs": Method(
        "A few atoms for each patch, from a dictionary learned from the image",
        "Ravishankar and Bresler, IEEE Trans. Med. Imaging, 2011",
        "subnyq.priors.dl_cs:DlCs",
    ),
    "alsb": Method(
        "l0 sparsity of patches in a dictionary learned from the image",
        "Zhang et al., Signal Processing, 2014",
        "subnyq.priors.alsb:Alsb",
    ),
    "csr": Method(
        "Shrinks codes in clustered PCA bases towards their nonlocal mean",
        "Zha et al., The Visual Computer, 2018",
        "subnyq.priors.csr:Csr",
    ),
    "tensor": Method(
        "Shrinks the higher-order SVD of each group",
        "subnyq",
        "subnyq.priors.tensor:Tensor",
    ),
}
