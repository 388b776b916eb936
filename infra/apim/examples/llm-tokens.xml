<!-- Limits tokens for an OpenAI-style API: a rule with unit: tokens.
     Reserves an estimate, then settles to the reply's usage. A streamed reply keeps its estimate. -->
<policies>
  <inbound>
    <base />
    <!-- Four characters to a prompt token, and the longest answers that the request allows. -->
    <set-variable name="weir.costs" value='@{
      var text = context.Request.Body?.As&lt;string>(preserveContent: true) ?? "";
      double answer = 4096, choices = 1;
      try {
        var request = JObject.Parse(text);
        /* The largest, since the backend may ignore the others. */
        answer = new[] { "max_completion_tokens", "max_output_tokens", "max_tokens" }.Max(name => (double?)request[name]) ?? answer;
        choices = (double?)request["n"] ?? choices;
      } catch (Exception) { /* The backend rejects it; the defaults stand. */ }
      var costs = new JObject();
      costs["tokens"] = text.Length / 4 + (answer >= 1 ? answer : 4096) * Math.Max(choices, 1);
      return costs.ToString();
    }' />
    <include-fragment fragment-id="weir-check" />
  </inbound>
  <backend>
    <forward-request timeout="120" buffer-response="false" />
  </backend>
  <outbound>
    <base />
    <choose>
      <!-- Reading the body of a stream would hold it back from the caller. -->
      <when condition='@(context.Response.Headers.GetValueOrDefault("Content-Type", "").StartsWith("application/json"))'>
        <set-variable name="weir.costs" value='@{
          try {
            var costs = new JObject();
            costs["tokens"] = (long)context.Response.Body.As&lt;JObject>(preserveContent: true)["usage"]["total_tokens"];
            return costs.ToString();
          } catch (Exception) { return (string)context.Variables["weir.costs"]; }
        }' />
      </when>
    </choose>
    <include-fragment fragment-id="weir-report" />
  </outbound>
  <on-error>
    <base />
    <include-fragment fragment-id="weir-report" />
  </on-error>
</policies>
