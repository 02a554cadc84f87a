<?xml version='1.0' encoding='utf-8'?>
<testsuites>
  <testsuite name="verdicts" tests="4" errors="0" failures="3" skipped="0">
    <testcase classname="H1" name="untrained-geneformer-toy" />
    <testcase classname="H1c" name="untrained-geneformer-toy">
      <failure message="not supported: Not met: AUC minus the baseline's ≥ 0.05 (observed 0.042); Two-sided paired calibrated p &lt; 0.05 (observed 0.779).">met: AUC &gt; 0.75 (observed 0.792; 95% interval 0.357 to 0.989)
not met: AUC minus the baseline's ≥ 0.05 (observed 0.042; 95% interval −0.320 to 0.404)
not met: Two-sided paired calibrated p &lt; 0.05 (observed 0.779)</failure>
    </testcase>
    <testcase classname="H4" name="untrained-geneformer-toy">
      <failure message="not supported: Not met: Span of the AUC difference ≤ 0.05 (observed 0.062).">not met: Span of the AUC difference ≤ 0.05 (observed 0.062)</failure>
    </testcase>
    <testcase classname="H5" name="untrained-geneformer-toy">
      <failure message="not supported: Not met: replication: AUC ≥ 0.65 (observed 0.450); replication: lower 95% bound ≥ 0.5 (observed 0.135).">not met: replication: AUC ≥ 0.65 (observed 0.450; 95% interval 0.135 to 0.804)
not met: replication: lower 95% bound ≥ 0.5 (observed 0.135)</failure>
    </testcase>
  </testsuite>
</testsuites>