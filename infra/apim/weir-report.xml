<!-- Outbound and on-error: adds the limit headers, and tells Weir how the call ended. See docs/guides/apim.md. -->
<fragment>
  <choose>
    <!-- Only if Weir allowed the call: on-error can run before weir-check did. -->
    <when condition='@(context.Variables.ContainsKey("weir.issued"))'>
      <choose>
        <when condition='@(((IResponse)context.Variables["weir.reply"]).Headers.GetValueOrDefault("RateLimit", "") != "")'>
          <set-header name="RateLimit">
            <value>@(((IResponse)context.Variables["weir.reply"]).Headers.GetValueOrDefault("RateLimit", ""))</value>
          </set-header>
          <set-header name="RateLimit-Policy">
            <value>@(((IResponse)context.Variables["weir.reply"]).Headers.GetValueOrDefault("RateLimit-Policy", ""))</value>
          </set-header>
          <set-header name="X-RateLimit-Limit">
            <value>@(((IResponse)context.Variables["weir.reply"]).Headers.GetValueOrDefault("X-RateLimit-Limit", ""))</value>
          </set-header>
          <set-header name="X-RateLimit-Remaining">
            <value>@(((IResponse)context.Variables["weir.reply"]).Headers.GetValueOrDefault("X-RateLimit-Remaining", ""))</value>
          </set-header>
        </when>
      </choose>
      <choose>
        <when condition='@(((IResponse)context.Variables["weir.reply"]).Headers.ContainsKey("X-RateLimit-Reset"))'>
          <set-header name="X-RateLimit-Reset">
            <value>@(((IResponse)context.Variables["weir.reply"]).Headers.GetValueOrDefault("X-RateLimit-Reset", ""))</value>
          </set-header>
        </when>
      </choose>
      <choose>
        <when condition='@((string)context.Variables["weir.issued"] != "")'>
          <set-variable name="weir.report" value='@{
            var variables = context.Variables;
            var report = new JObject();
            report["ticket"] = (string)variables["weir.issued"];
            /* A caller that hung up, or made outbound fail after the work was done, must not earn a refund. */
            if (context.LastError?.Reason != "ClientConnectionFailure" &amp;&amp; context.LastError?.Section != "outbound") {
              report["status"] = variables.ContainsKey("weir.result") ? Convert.ToInt32(variables["weir.result"]) : context.Response.StatusCode;
              report["latency_ms"] = (long)(context.Elapsed - (TimeSpan)variables["weir.admitted"]).TotalMilliseconds;
            }
            if (variables.ContainsKey("weir.cost")) { report["cost"] = Convert.ToDouble(variables["weir.cost"]); }
            if (variables.ContainsKey("weir.costs")) { report["costs"] = JObject.Parse((string)variables["weir.costs"]); }
            return report.ToString(Newtonsoft.Json.Formatting.None);
          }' />
          <!-- Awaited, so that the caller's next request finds its slot free and its refund made. A ticket settles once. -->
          <!-- The region that decided is told first. If it cannot take the report, the other is. -->
          <retry count="1" interval="1" first-fast-retry="true"
                 condition='@{
                   var status = context.Variables.GetValueOrDefault&lt;IResponse>("weir.receipt", null)?.StatusCode ?? 504;
                   return status == 503 || ((string)context.Variables["weir.urls"]).Contains(" ") &amp;&amp; (status >= 500 || new[] { 401, 403, 404, 429 }.Contains(status));
                 }'>
            <send-request mode="new" response-variable-name="weir.receipt" timeout="2" ignore-error="true">
              <set-url>@(((string)context.Variables["weir.urls"]).Split(' ')[0] + "/v1/report")</set-url>
              <set-method>POST</set-method>
              <set-header name='@(context.Variables.ContainsKey("weir.audience") ? "Authorization" : "X-Weir-Key")'>
                <value>@((string)context.Variables["weir.credential"])</value>
              </set-header>
              <set-header name="Content-Type">
                <value>application/json; charset=utf-8</value>
              </set-header>
              <set-body>@((string)context.Variables["weir.report"])</set-body>
            </send-request>
            <set-variable name="weir.urls" value='@(Regex.Replace((string)context.Variables["weir.urls"], "(.+) (.+)", "$2 $1"))' />
          </retry>
        </when>
      </choose>
    </when>
  </choose>
</fragment>
